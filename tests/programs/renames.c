/* It takes each argument as its name in turn. Under the first it makes 1 page fault, then 2... */
#include "spin.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

KEPT static void touch(volatile char *page)
{
    *page = 1;
}

int main(int count, char **words)
{
    for (int turn = 1; turn < count; turn++) {
        prctl(PR_SET_NAME, words[turn]);
        for (int i = 0; i < turn; i++)
            touch(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
    }
    /* So that /proc shows the last name while the recorder reads the earlier samples. */
    usleep(200 * 1000);
    return 0;
}
