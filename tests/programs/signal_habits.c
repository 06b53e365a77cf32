/* Habits of programs that could defeat a preloaded sampler, one for each name in main(). */
#include "reach_spin.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

SPINNER(work)

static void *run_worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    work(100);
    return unused;
}

static void blocks_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, run_worker, NULL);
    pthread_join(thread, NULL);
    work(100);
}

static volatile sig_atomic_t own_signals;

static void count_signal(int number)
{
    own_signals += number == SIGURG;
}

static void takes_the_signal(void)
{
    assert(signal(SIGURG, count_signal) == SIG_DFL);
    work(100);
    raise(SIGURG);
    assert(own_signals == 1);
}

static void closes_descriptors(void)
{
    for (int fd = 0; fd < 256; fd++)
        close(fd);
    work(100);
}

static void run_coroutine(void)
{
    work(100);
    __asm__ volatile(""); /* No tail call, so that this frame stays. */
}

/* The sampler cannot open /proc, so the recorder must read the mappings while the process lives. */
static void exhausts_descriptors(void)
{
    void *library = dlopen("./caller.so", RTLD_NOW);
    dlclose(dlopen(NULL, RTLD_NOW));
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0}) == 0);
    ((void (*)(void (*)(void)))dlsym(library, "call_back"))(run_coroutine);
    getchar();
}

/* Nothing is mapped above the stack, so a copy of a fixed size would fault. */
static void switches_stacks(void)
{
    enum { SIZE = 1 << 16 };
    static ucontext_t outer, inner;
    char *stack = mmap(NULL, 3 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, SIZE, PROT_READ | PROT_WRITE);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    inner.uc_link = &outer;
    makecontext(&inner, run_coroutine, 0);
    swapcontext(&outer, &inner);
}

static int wake_pipe[2];

static void *sleep_in_poll(void *unused)
{
    assert(poll(&(struct pollfd){wake_pipe[0], POLLIN}, 1, -1) == 1);
    return unused;
}

static void sleeps(void)
{
    pthread_t thread;
    assert(pipe(wake_pipe) == 0);
    pthread_create(&thread, NULL, sleep_in_poll, NULL);
    for (int i = 0; i < 20; i++) {
        errno = EDOM;
        work(5);
        assert(errno == EDOM);
        assert(nanosleep(&(struct timespec){0, 1000000}, NULL) == 0);
    }
    close(wake_pipe[1]);
    pthread_join(thread, NULL);
}

/* No sample falls in the library itself. */
static void is_called_back(void)
{
    work(30);
    void *library = dlopen("./caller.so", RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(library, "call_back"))(run_coroutine);
}

/* The sampler keeps its signal out of the masks that go through libc. */
static void mask_sampling_signal(int how)
{
    unsigned long long set = 1ULL << (SIGURG - 1);
    syscall(SYS_rt_sigprocmask, how, &set, NULL, sizeof set);
}

/* On a busy machine a timer's signals merge, so this counts them, and not the time. */
static void stalls_the_recorder(void)
{
    kill(getppid(), SIGSTOP);
    for (int i = 0; i < 20; i++) {
        mask_sampling_signal(SIG_BLOCK);
        for (sigset_t pending; sigpending(&pending) == 0 && !sigismember(&pending, SIGURG);)
            work(1);
        mask_sampling_signal(SIG_UNBLOCK);
    }
    kill(getppid(), SIGCONT);
}

int main(int argc, char **argv)
{
#define HABIT(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } habits[] = {HABIT(blocks_signals),
                  HABIT(takes_the_signal),
                  HABIT(closes_descriptors),
                  HABIT(switches_stacks),
                  HABIT(sleeps),
                  HABIT(is_called_back),
                  HABIT(stalls_the_recorder),
                  HABIT(exhausts_descriptors)};
    for (size_t i = 0; argc == 2 && i < sizeof habits / sizeof *habits; i++) {
        if (strcmp(argv[1], habits[i].name) == 0) {
            habits[i].run();
            _exit(0);
        }
    }
    return 2;
}
