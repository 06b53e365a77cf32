#include "os/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

enum { MAX_SIGNAL = 64 };

/* Bare system calls, as libc hides its own signals. Each CPU's form begins with the handler. */
struct kernel_action {
    sighandler_t handler;
    unsigned long rest[4];
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

/* Like the signals themselves, these belong to the process. */
static struct inherited_signals inherited;
static atomic_bool has_taken_stop;

static uint64_t bit_of(int number)
{
    return UINT64_C(1) << (number - 1);
}

void signals_init(void)
{
    uint64_t file_size = bit_of(SIGXFSZ);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &file_size, &inherited.blocked, sizeof file_size);
    for (int number = 1; number <= MAX_SIGNAL; number++) {
        struct kernel_action action = {0};
        syscall(SYS_rt_sigaction, number, NULL, &action, sizeof(uint64_t));
        if (action.handler == SIG_IGN)
            inherited.ignored |= bit_of(number);
    }
}

struct inherited_signals signals_inherited(void)
{
    return inherited;
}

bool signals_ignores(struct inherited_signals signals, int number)
{
    return signals.ignored & bit_of(number);
}

void signals_restore(struct inherited_signals signals)
{
    for (int number = 1; number <= MAX_SIGNAL; number++) {
        struct kernel_action action = {.handler =
                                           signals_ignores(signals, number) ? SIG_IGN : SIG_DFL};
        syscall(SYS_rt_sigaction, number, &action, NULL, sizeof(uint64_t));
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signals.blocked, NULL, sizeof signals.blocked);
}

static struct error *watch(const sigset_t *signals, int *fd)
{
    sigprocmask(SIG_BLOCK, signals, NULL);
    *fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return *fd < 0 ? error_errno("cannot watch for signals") : NULL;
}

static sigset_t stop_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_COUNT(stop_signals); i++)
        sigaddset(&set, stop_signals[i]);
    if (signals_ignores(inherited, SIGHUP))
        sigdelset(&set, SIGHUP);
    return set;
}

struct error *signals_watch(int *fd)
{
    sigset_t broken_pipe, watched = stop_set();
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, NULL);
    return watch(&watched, fd);
}

struct stop_request signals_take(int fd)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return (struct stop_request){0};
    struct stop_request request = {.signal = info.ssi_signo,
                                   .from_terminal =
                                       info.ssi_code == SI_KERNEL && info.ssi_signo == SIGINT};
    /* That is how a script keeps Ctrl-C from its background jobs. Its own `kill -INT` counts. */
    if (request.from_terminal && signals_ignores(inherited, SIGINT))
        return (struct stop_request){0};
    sigset_t stopping = stop_set();
    if (sigismember(&stopping, request.signal))
        has_taken_stop = true;
    return request;
}

bool signals_have_asked_to_stop(void)
{
    sigset_t pending, stopping = stop_set();
    sigpending(&pending);
    for (size_t i = 0; i < ARRAY_COUNT(stop_signals); i++)
        if (sigismember(&stopping, stop_signals[i]) && sigismember(&pending, stop_signals[i]))
            return true;
    return has_taken_stop;
}

/* The kernel keeps a blocked signal even if it is ignored, as this one is beside a command. */
struct error *signals_watch_for_snapshots(int *fd)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return watch(&set, fd);
}

/* Fatal by default, and of no use to Sonde. A true fault or abort() ends it all the same. */
static sigset_t command_set(void)
{
    static const int numbers[] = {SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM,
                                  SIGPROF, SIGIO,   SIGPWR,  SIGXCPU, SIGSTKFLT,
                                  SIGABRT, SIGTRAP, SIGSYS,  SIGILL,  SIGFPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

void signals_leave_to_command(void)
{
    sigset_t set = command_set();
    for (int number = 1; number <= MAX_SIGNAL; number++)
        if (sigismember(&set, number) == 1)
            signal(number, SIG_IGN);
}

struct error *signals_watch_for_command(int *fd)
{
    sigset_t set = command_set();
    return watch(&set, fd);
}
