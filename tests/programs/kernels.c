/* Calls the assembly of kernels.S. With a count, it spins that long in each. Without, it is brief,
 * and raises SIGUSR2 to be single-stepped. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

void realign_by_slot(long count), realign_by_register(long count), realign_to_page(long count);
void dispatch(long count), push_in_loop(long count), tail_call(long count);
void leave_for_good(long count);
void callback(void), finish(void);

static volatile int sink;

void callback(void)
{
    sink++;
}

void finish(void)
{
    _exit(0);
}

__attribute__((noinline)) static void run_kernels(long count)
{
    /* This frame is found by rbp, which the kernels must give back. */
    volatile char *bytes = __builtin_alloca(count % 16 + 1);
    *bytes = 0;
    realign_by_slot(count);
    realign_by_register(count);
    realign_to_page(count);
    dispatch(count);
    push_in_loop(count);
    tail_call(count + 1);
    leave_for_good(count);
}

int main(int argc, char **argv)
{
    if (argc == 1)
        raise(SIGUSR2);
    run_kernels(argc > 1 ? atol(argv[1]) : 4);
    return 1;
}
