/* Checks of libsonde-reach from inside a program, one for each name in main(). */
#include "reach_spin.h"

#include <assert.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sonde/reach.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

SPINNER(first_work)
SPINNER(second_work)

static struct sonde_reach_snapshot *snapshot(void)
{
    struct sonde_reach_snapshot *taken;
    assert(sonde_reach_snapshot(&taken) == 0);
    return taken;
}

static uint64_t samples(void)
{
    struct sonde_reach_snapshot *taken = snapshot();
    uint64_t count = taken->samples;
    sonde_reach_snapshot_free(taken);
    return count;
}

static bool was_reached(void (*spinner)(long))
{
    struct sonde_reach_snapshot *taken = snapshot();
    const struct sonde_reach_module *program = taken->modules[0];
    bool found = false;
    for (size_t i = 0; i < program->address_count; i++)
        found |= program->addresses[i] + program->load_bias - (uintptr_t)spinner < 200;
    sonde_reach_snapshot_free(taken);
    return found;
}

static void *work_until_reached(void *spinner)
{
    while (!was_reached(spinner))
        ((void (*)(long))spinner)(10);
    return NULL;
}

static void (*handler_of(int signal))(int)
{
    struct sigaction action;
    sigaction(signal, NULL, &action);
    return action.sa_handler;
}

static void life_cycle(void)
{
    assert(!sonde_reach_is_enabled() && sonde_reach_stop() == 0 && samples() == 0);
    assert(sonde_reach_start(NULL) == 0 && sonde_reach_is_enabled());
    assert(sonde_reach_start(NULL) == EALREADY);
    work_until_reached(first_work);
    assert(sonde_reach_stop() == 0 && !sonde_reach_is_enabled() && handler_of(SIGURG) == SIG_DFL);
    second_work(40);
    assert(!was_reached(second_work));

    assert(sonde_reach_start(NULL) == 0);
    pthread_t thread;
    pthread_create(&thread, NULL, work_until_reached, second_work);
    pthread_join(thread, NULL);
    assert(was_reached(first_work));
    assert(sonde_reach_dump(NULL) == EINVAL);
    assert(sonde_reach_dump("missing/a.reach") == ENOENT && strstr(sonde_reach_error(), "missing"));
    assert(sonde_reach_dump("a.reach") == 0);
}

static volatile sig_atomic_t own_signals;

static void count_signal(int signal)
{
    (void)signal;
    own_signals++;
}

static void signals(void)
{
    signal(SIGURG, count_signal);
    assert(sonde_reach_start(NULL) == EBUSY && !sonde_reach_is_enabled());
    puts(sonde_reach_error());
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.signal = SIGKILL)) == EINVAL);
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.signal = SIGPROF, .directory = "/dev/null")));
    assert(handler_of(SIGPROF) == SIG_DFL);

    signal(SIGUSR2, SIG_IGN);
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.signal = SIGUSR2)) == 0);
    work_until_reached(first_work);
    assert(sonde_reach_stop() == 0 && handler_of(SIGUSR2) == SIG_IGN);
    assert(handler_of(SIGURG) == count_signal && own_signals == 0);

    /* A sample that is still pending at the stop would kill the program. */
    sigset_t blocked, pending;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPROF);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.signal = SIGPROF)) == 0);
    while (sigpending(&pending), !sigismember(&pending, SIGPROF))
        first_work(5);
    assert(sonde_reach_stop() == 0);
    sigprocmask(SIG_UNBLOCK, &blocked, NULL);

    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.signal = SIGPROF)) == 0);
    signal(SIGPROF, count_signal);
    assert(!sonde_reach_is_enabled());
    assert(sonde_reach_stop() == 0 && handler_of(SIGPROF) == count_signal);
}

static void options_of_other_versions(void)
{
    struct {
        struct sonde_reach_options known;
        uint64_t later;
    } newer = {{.size = sizeof newer}, 1};
    assert(sonde_reach_start(&newer.known) == EINVAL);
    assert(sonde_reach_start(&(struct sonde_reach_options){0}) == EINVAL);
    newer.later = 0;
    assert(sonde_reach_start(&newer.known) == 0);
}

static int wake_pipe[2];
static atomic_bool is_done;

static void *sleep_in_poll(void *unused)
{
    assert(poll(&(struct pollfd){wake_pipe[0], POLLIN}, 1, -1) == 1);
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    assert(usage.ru_nvcsw < 10);
    return unused;
}

static void *sleep_in_nanosleep(void *unused)
{
    while (!is_done)
        assert(nanosleep(&(struct timespec){0, 20000000}, NULL) == 0);
    return unused;
}

static void sleepers(void)
{
    pthread_t early, late;
    assert(pipe(wake_pipe) == 0);
    pthread_create(&early, NULL, sleep_in_poll, NULL);
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.interval_us = 1000)) == 0);
    pthread_create(&late, NULL, sleep_in_nanosleep, NULL);
    while (samples() < 40) {
        errno = EDOM;
        first_work(20);
        assert(errno == EDOM);
    }
    is_done = true;
    close(wake_pipe[1]);
    pthread_join(early, NULL);
    pthread_join(late, NULL);
}

static atomic_bool holds_loader;

static int hold_loader(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    holds_loader = true;
    usleep(100000);
    return 1;
}

static void *list_modules(void *unused)
{
    dl_iterate_phdr(hold_loader, NULL);
    return unused;
}

/* The child inherits the loader's lock from a thread that it does not have. */
static void forks_while_loader_is_busy(void)
{
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.directory = "dumps")) == 0);
    usleep(200000); /* Until the background thread wakes seldom. */
    pthread_t thread;
    pthread_create(&thread, NULL, list_modules, NULL);
    while (!holds_loader)
        sched_yield();
    if (fork() == 0) {
        alarm(60);
        work_until_reached(second_work);
        exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
}

static void endless(void)
{
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.directory = "dumps", .dump_period_ms = 20)) ==
           0);
    assert(chdir("/") == 0);
    for (;;)
        first_work(10);
}

static void main_thread_exits(void)
{
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.directory = "dumps")) == 0);
    pthread_t thread;
    pthread_create(&thread, NULL, work_until_reached, second_work);
    pthread_exit(NULL);
}

/* The static library does not see the filter come. */
static void exits_in_a_sandbox(void)
{
    assert(sonde_reach_start(&SONDE_REACH_OPTIONS(.directory = "dumps")) == 0);
    work_until_reached(second_work);
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){.len = 4, .filter = filter}) == 0);
}

int main(int argc, char **argv)
{
#define CHECK(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } checks[] = {CHECK(life_cycle),
                  CHECK(signals),
                  CHECK(options_of_other_versions),
                  CHECK(sleepers),
                  CHECK(endless),
                  CHECK(main_thread_exits),
                  CHECK(exits_in_a_sandbox),
                  CHECK(forks_while_loader_is_busy)};
    for (size_t i = 0; argc == 2 && i < sizeof checks / sizeof *checks; i++) {
        if (strcmp(argv[1], checks[i].name) == 0) {
            checks[i].run();
            return 0;
        }
    }
    return 2;
}
