/*
 * Spends its time in one way.
 *
 *   costs user|kernel SECONDS    of CPU time
 *   costs child SECONDS          waits for a child that spins, and that first prints its pid
 *   costs brief COUNT            so many children, each too brief for a sample at 100 Hz
 *   costs assembly               in code that only tables can unwind; -DCFI gives them
 */
#include "spin.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef CFI
#define CFI_ENTRY ".cfi_startproc\n"
#define CFI_POPPED ".cfi_def_cfa_offset 0\n.cfi_register %rip,%r8\n"
#define CFI_END ".cfi_endproc\n"
#else
#define CFI_ENTRY ""
#define CFI_POPPED ""
#define CFI_END ""
#endif

#ifdef __x86_64__
/* No reading of the code finds the caller: the way out is a computed jump. */
void by_hand(long rounds);
__asm__(".text\n.globl by_hand\n.type by_hand,@function\n"
        "by_hand:\n" CFI_ENTRY "pop %r8\n" CFI_POPPED "1: dec %rdi\njnz 1b\n"
        "lea (%r8,%rdi),%r8\njmp *%r8\n" CFI_END ".size by_hand,.-by_hand\n");
#else
static void by_hand(long rounds)
{
    (void)rounds;
}
#endif

static KEPT void compute(double seconds)
{
    spin_here(seconds);
}

static void read_zeros(double seconds)
{
    static char block[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    for (struct budget budget = budget_of(seconds); budget_lasts(&budget);)
        if (read(fd, block, sizeof block) < 0)
            exit(1);
}

static void wait_for_child(double seconds, int announces)
{
    if (fork() == 0) {
        if (announces)
            dprintf(STDOUT_FILENO, "%d\n", getpid());
        compute(seconds);
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    double amount = argc > 2 ? strtod(argv[2], NULL) : 0;
    if (strcmp(way, "user") == 0)
        compute(amount);
    else if (strcmp(way, "kernel") == 0)
        read_zeros(amount);
    else if (strcmp(way, "child") == 0)
        wait_for_child(amount, 1);
    else if (strcmp(way, "assembly") == 0)
        by_hand(150000000);
    for (int i = 0; strcmp(way, "brief") == 0 && i < amount; i++)
        wait_for_child(0.004, 0);
    return 0;
}
