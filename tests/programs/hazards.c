/* Programs that a sampling signal could harm, one for each name in main(). Each must exit with 0.
 */
#include "reach_spin.h"

#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { WORK_MS = 40 };

SPINNER(work)

static long rounds;

/* As long as work(WORK_MS), without a system call. */
__attribute__((noinline)) static void work_quietly(void)
{
    for (volatile long i = 0; i < rounds; i++)
        continue;
}

static void calibrate(void)
{
    rounds = 100000;
    long count = 0;
    for (struct shift rest = shift_of(WORK_MS); shift_lasts(&rest); count++)
        work_quietly();
    rounds *= count;
}

/* It has a guard page below it. */
static void *use_altstack(size_t size)
{
    size_t page = getpagesize();
    char *memory = mmap(NULL, page + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + page, size, PROT_READ | PROT_WRITE);
    assert(sigaltstack(&(stack_t){.ss_sp = memory + page, .ss_size = size}, NULL) == 0);
    return memory + page;
}

static void small_altstack(void)
{
#ifdef __aarch64__
    use_altstack(5120);
#else
    use_altstack(2048);
#endif
    work(WORK_MS);
}

static void stale_altstack(void)
{
    munmap(use_altstack(1 << 16), 1 << 16);
    work(WORK_MS);
}

static void work_in_handler(int number)
{
    work(WORK_MS + 0 * number);
}

static void stale_altstack_for_sigurg(void)
{
    struct sigaction action = {.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGURG, &action, NULL);
    stale_altstack();
}

/* The stack has room for one signal, and not for two. */
static void handler_on_small_altstack(void)
{
    work(1);
    struct sigaction action = {.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    enum { ROOMY = 1 << 16 };
    char *stack = use_altstack(ROOMY);
    sigset_t all, former;
    sigfillset(&all);
    sigdelset(&all, SIGUSR1);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &former, 8);
    raise(SIGUSR1);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &former, NULL, 8);
    size_t unused = 0;
    while (!stack[unused])
        unused++;
    use_altstack(ROOMY - unused + 512);
    raise(SIGUSR1);
    sigaction(SIGUSR1, NULL, &action);
    assert(!sigismember(&action.sa_mask, SIGURG));
    work(WORK_MS);
}

static void only_in_handler(int flags, int blocked)
{
    struct sigaction action = {.sa_handler = work_in_handler, .sa_flags = flags};
    sigaddset(&action.sa_mask, blocked);
    sigaction(SIGUSR1, &action, NULL);
    for (int i = 0; i < 4; i++)
        raise(SIGUSR1);
}

static void only_on_altstack(void)
{
    use_altstack(32768);
    only_in_handler(SA_ONSTACK, SIGUSR1);
}

static void only_in_blocking_handler(void)
{
    only_in_handler(0, SIGURG);
}

static void run_coroutine(int a, int b, int c, int d, int e, int f, int g, int h, int i)
{
    assert(a == 1 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6 && g == 7 && h == 8 && i == 9);
    work_quietly();
}

static void small_coroutine(void)
{
    static ucontext_t coroutine, caller;
    calibrate();
    size_t page = getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + page, page, PROT_READ | PROT_WRITE);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory + page, .ss_size = 1024};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, (void (*)(void))run_coroutine, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    swapcontext(&caller, &coroutine);
}

#ifdef __x86_64__
/* It has no room for a signal, and a guard page below it. */
static void *work_on_tiny_stack(void *unused)
{
    size_t page = getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + page, page, PROT_READ | PROT_WRITE);
    /* Long enough for libsonde-reach to find a new thread. */
    for (struct shift rest = shift_of(4 * WORK_MS); shift_lasts(&rest);)
        __asm__ volatile("xchg %%rsp, %%rbx; call *%1; xchg %%rsp, %%rbx"
                         :
                         : "b"(memory + page + 64), "r"(work_quietly)
                         : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
    return unused;
}

static void switches_stacks_by_hand(void)
{
    rounds = 1000000;
    work_on_tiny_stack(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, work_on_tiny_stack, NULL);
    pthread_join(thread, NULL);
}
#endif

static void *expect_no_altstack(void *unused)
{
    stack_t stack;
    assert(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE && !stack.ss_sp);
    return unused;
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (int next; (next = getc(maps)) != EOF;)
        count += next == '\n';
    fclose(maps);
    return count;
}

static void sees_no_altstack(void)
{
    expect_no_altstack(NULL);
    int before = count_mappings();
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, expect_no_altstack, NULL);
        pthread_join(thread, NULL);
    }
    assert(count_mappings() < before + 50);
    work(WORK_MS);
}

static void stale_altstack_by_number(void)
{
    assert(syscall(SYS_sigaltstack, &(stack_t){.ss_sp = (void *)4096, .ss_size = 1 << 16}, 0) == 0);
    work(WORK_MS);
}

static volatile sig_atomic_t calls;

static void count_call(int number)
{
    calls += number == SIGUSR1;
}

/* A brief handler that blocks samples, and system calls that make them late. */
static void keeps_its_handlers(void)
{
    struct sigaction action = {.sa_handler = count_call}, seen;
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    assert(sigaction(SIGUSR1, NULL, &seen) == 0 && seen.sa_handler == count_call);
    assert(signal(SIGUSR1, SIG_IGN) == count_call);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    assert(calls == 1);
    work(WORK_MS);
    enum { SIZE = 64 << 20 };
    for (int i = 0; i < 3; i++)
        munmap(mmap(NULL, SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
               SIZE);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
sighandler_t bsd_signal(int, sighandler_t);

static void resets_in_old_ways(void)
{
    sysv_signal(SIGURG, SIG_IGN);
    assert(ssignal(SIGURG, SIG_DFL) == SIG_IGN);
    assert(sigignore(SIGURG) == 0 && siginterrupt(SIGURG, 1) == 0);
    assert(bsd_signal(SIGURG, SIG_DFL) == SIG_IGN);
    assert(sigset(SIGURG, SIG_HOLD) == SIG_DFL);
    assert(sigset(SIGURG, SIG_DFL) == SIG_HOLD);
    work(WORK_MS);
}

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action)
#define FILTER(...)                                                                                \
    (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),                                                       \
     &(struct sock_fprog){.len = sizeof((struct sock_filter[]){LOAD_NUMBER, __VA_ARGS__}) / 8,     \
                          .filter = (struct sock_filter[]){LOAD_NUMBER, __VA_ARGS__}})
#define EXIT_ONLY FILTER(ON(exit_group, SECCOMP_RET_ALLOW), RETURN(SECCOMP_RET_KILL_PROCESS))

static void filter_by_prctl(void)
{
    calibrate();
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, EXIT_ONLY) == 0);
    work_quietly();
}

static void *spin_for_ever(void *unused)
{
    while (!unused)
        work_quietly();
    return NULL;
}

static void filter_on_all_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, spin_for_ever, NULL);
    calibrate();
    for (clockid_t clock; pthread_getcpuclockid(thread, &clock) == 0; usleep(1000)) {
        struct timespec used;
        if (clock_gettime(clock, &used) == 0 && (used.tv_sec || used.tv_nsec > 10000000))
            break;
    }
    assert(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, EXIT_ONLY) ==
           0);
    work_quietly();
}

static void strict_mode(void)
{
    calibrate();
    /* A container's filter rules the mode out. */
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 || errno == EINVAL);
    work_quietly();
    syscall(SYS_exit, 0);
}

static void run_again(void)
{
    execl("/proc/self/exe", "hazards", "works", NULL);
    abort();
}

static void filter_then_exec(void)
{
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 FILTER(ON(timer_create, SECCOMP_RET_KILL_PROCESS), RETURN(SECCOMP_RET_ALLOW))) ==
           0);
    run_again();
}

static void harmless_filter_then_exec(void)
{
    assert(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0); /* As libseccomp probes. */
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 FILTER(ON(ptrace, SECCOMP_RET_ERRNO | EPERM), RETURN(SECCOMP_RET_ALLOW))) == 0);
    run_again();
}

static void filter_at_once(void)
{
    rounds = 20000000;
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, EXIT_ONLY) == 0);
    work_quietly();
}

static void works(void)
{
    work(WORK_MS);
}

#ifdef __x86_64__
static void sandbox_without_libc(void)
{
    struct sock_fprog *filter =
        FILTER(ON(exit_group, SECCOMP_RET_ALLOW), ON(rt_sigreturn, SECCOMP_RET_ALLOW),
               ON(clock_gettime, SECCOMP_RET_ALLOW), RETURN(SECCOMP_RET_KILL_PROCESS));
    long result = SYS_seccomp;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(filter)
                     : "rcx", "r11", "memory");
    assert(result == 0);
    work_quietly();
}

static void filter_without_libc(void)
{
    calibrate();
    sandbox_without_libc();
}

static void filter_without_libc_in_child(void)
{
    calibrate();
    if (fork() == 0) {
        sandbox_without_libc();
        _exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
}
#endif

static sigset_t block_all(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    return all;
}

static sigset_t block_all_without_libc(void)
{
    sigset_t all;
    sigfillset(&all);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, 8);
    return all;
}

static void waits_for_signals(void)
{
    sigset_t all = block_all_without_libc();
    work(WORK_MS);
    assert(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0 && errno == EAGAIN);
    work(WORK_MS);
    kill(getpid(), SIGWINCH);
    int number;
    assert(sigwait(&all, &number) == 0 && number == SIGWINCH);
}

static void read_signalfd(sigset_t all)
{
    work(WORK_MS);
    int fd = signalfd(-1, &all, SFD_NONBLOCK);
    work(WORK_MS);
    struct signalfd_siginfo info;
    assert(read(fd, &info, sizeof info) < 0 && errno == EAGAIN);
    kill(getpid(), SIGURG);
    assert(read(fd, &info, sizeof info) > 0 && info.ssi_signo == SIGURG);
    assert(info.ssi_code == SI_USER);
    work(WORK_MS);
    assert(read(fd, &info, sizeof info) < 0 && errno == EAGAIN);
}

static void reads_signalfd(void)
{
    read_signalfd(block_all());
}

static void reads_signalfd_without_libc_mask(void)
{
    read_signalfd(block_all_without_libc());
}

static void lets_signals_in(void)
{
    sigset_t none, pending;
    sigemptyset(&none);
    block_all();
    work(WORK_MS);
    assert(sigpending(&pending) == 0 && !sigismember(&pending, SIGURG));
    assert(ppoll(NULL, 0, &(struct timespec){.tv_nsec = 1000}, &none) == 0);
}

static volatile sig_atomic_t own_signals;

static void count_signal(int number)
{
    own_signals += number == SIGURG;
}

static void *send_sigurg(void *unused)
{
    sigset_t mask;
    assert(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGURG));
    kill(getpid(), SIGURG);
    work(5);
    return unused;
}

static void blocks_its_own_sigurg(void)
{
    signal(SIGURG, count_signal);
    sigset_t all = block_all();
    pthread_t thread;
    pthread_create(&thread, NULL, send_sigurg, NULL);
    pthread_join(thread, NULL);
    assert(own_signals == 0);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    work(WORK_MS);
    assert(own_signals == 1);
}

static void hands_on_sigurg(void)
{
    signal(SIGURG, SIG_IGN);
    block_all();
    execv("/proc/self/exe", (char *[]){"hazards", "has_inherited_sigurg", NULL});
    abort();
}

static void has_inherited_sigurg(void)
{
    sigset_t mask;
    assert(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGURG));
    assert(signal(SIGURG, SIG_DFL) == SIG_IGN);
    work(WORK_MS);
}

int main(int argc, char **argv)
{
#define HAZARD(function)                                                                           \
    if (argc == 2 && strcmp(argv[1], #function) == 0)                                              \
        return function(), 0;
    HAZARD(works)
    HAZARD(small_altstack)
    HAZARD(stale_altstack)
    HAZARD(stale_altstack_for_sigurg)
    HAZARD(handler_on_small_altstack)
    HAZARD(only_on_altstack)
    HAZARD(only_in_blocking_handler)
    HAZARD(small_coroutine)
    HAZARD(sees_no_altstack)
    HAZARD(stale_altstack_by_number)
    HAZARD(keeps_its_handlers)
    HAZARD(resets_in_old_ways)
    HAZARD(filter_at_once)
    HAZARD(filter_by_prctl)
    HAZARD(filter_on_all_threads)
    HAZARD(strict_mode)
    HAZARD(filter_then_exec)
    HAZARD(harmless_filter_then_exec)
#ifdef __x86_64__
    HAZARD(filter_without_libc)
    HAZARD(filter_without_libc_in_child)
    HAZARD(switches_stacks_by_hand)
#endif
    HAZARD(waits_for_signals)
    HAZARD(reads_signalfd)
    HAZARD(reads_signalfd_without_libc_mask)
    HAZARD(lets_signals_in)
    HAZARD(blocks_its_own_sigurg)
    HAZARD(hands_on_sigurg)
    HAZARD(has_inherited_sigurg)
    return 2;
}
