/* Says "ready", names each signal of its arguments as it comes, and then exits with 7. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    sigset_t set;
    sigemptyset(&set);
    for (int i = 1; i < argc; i++)
        sigaddset(&set, atoi(argv[i]));
    sigprocmask(SIG_BLOCK, &set, NULL);
    fputs("ready\n", stderr);
    for (int i = 1, number; i < argc && sigwait(&set, &number) == 0; i++)
        fprintf(stderr, "got %d\n", number);
    return 7;
}
