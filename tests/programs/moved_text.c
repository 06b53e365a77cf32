/*
 * Replaces its hot code with an anonymous copy, as programs do to get huge pages, and runs it until
 * it is ended, or with "launched" until the recorder has seen it.
 *   moved_text same|changed launched|attached
 */
#include "recorder.h"
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HOT __attribute__((section("hot"), noipa))

enum { PAGE = 4096 };

extern char __start_hot[];

HOT __attribute__((aligned(PAGE))) static void leaf(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

HOT static void middle(void)
{
    leaf();
    STAY();
}

/* The section gets its page to itself. */
__asm__(".pushsection hot, 1, \"ax\"; .balign 4096; .popsection");

int main(int count, char **words)
{
    static char copy[PAGE];
    memcpy(copy, __start_hot, PAGE);
    if (count < 3 || mmap(__start_hot, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return 1;
    copy[PAGE - 1] ^= strcmp(words[1], "changed") == 0;
    memcpy(__start_hot, copy, PAGE);
    puts("moved");
    fflush(stdout);
    while (strcmp(words[2], "attached") == 0 || thread_seconds() < 0.08)
        middle();
    wait_for_recorder();
    return 0;
}
