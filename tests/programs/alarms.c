/* Spins in handlers of timers' signals that interrupt its own code: alarms plain|nested|elsewhere
 */
#include "spin.h"

#include <signal.h>
#include <string.h>
#include <sys/time.h>

static volatile sig_atomic_t is_waiting, is_done, is_nested;

KEPT static void leaf(void)
{
    spin_here(0.05);
}

/* A signal that comes while this is still in the C library is let pass. */
KEPT static void interrupted(int timer)
{
    setitimer(timer, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    is_waiting = 1;
    while (!is_done)
        continue;
}

KEPT static void inner_handler(int number)
{
    if (!is_waiting)
        return;
    is_waiting = 0;
    leaf();
    is_done = number;
}

KEPT static void handler(int number)
{
    if (!is_waiting)
        return;
    is_waiting = 0;
    if (is_nested)
        interrupted(ITIMER_VIRTUAL);
    else
        leaf();
    is_done = number;
}

int main(int count, char **words)
{
    static char stack[1 << 18];
    is_nested = strcmp(words[count - 1], "nested") == 0;
    int flags = strcmp(words[count - 1], "elsewhere") == 0 ? SA_ONSTACK : 0;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    signal(SIGVTALRM, inner_handler);
    interrupted(ITIMER_REAL);
    return 0;
}
