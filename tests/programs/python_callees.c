/* Native code for python_scenes.py, in which each caller has a function of its own. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void spin(long microseconds)
{
    for (volatile long left = microseconds * 400; left > 0; left--)
        continue;
}

#define CALLEE(name)                                                                               \
    __attribute__((noipa)) void work_of_##name(long microseconds)                                  \
    {                                                                                              \
        spin(microseconds);                                                                        \
    }

CALLEE(left)
CALLEE(right)
CALLEE(far_left)
CALLEE(far_right)
CALLEE(in_thread)
CALLEE(in_generator)
CALLEE(in_coroutine)
CALLEE(in_fork)
CALLEE(in_pool)
CALLEE(in_subprocess)

static long page_size;

__attribute__((noipa)) static void touch(volatile char *memory)
{
    for (long page = 0; page < 16; page++)
        memory[page * page_size] = 1;
}

/* Their faults are at one instruction and one stack pointer. */
#define FILLER(name)                                                                               \
    __attribute__((noipa)) void fill_##name(volatile char *memory)                                 \
    {                                                                                              \
        touch(memory);                                                                             \
        memory[0] = 2;                                                                             \
    }

FILLER(left)
FILLER(right)

void fill_by_turns(long turns)
{
    page_size = getpagesize();
    size_t size = turns * 32 * page_size;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (char *at = memory; at < memory + size; at += 32 * page_size) {
        fill_left(at);
        fill_right(at + 16 * page_size);
    }
}

/* It is often on its way into a wait, which is when a signal would do harm. */
long count_interruptions(long rounds)
{
    static struct pollfd many[512];
    for (size_t i = 0; i < sizeof many / sizeof *many; i++)
        many[i].fd = -1;
    long count = 0;
    while (rounds--) {
        spin(10);
        count += ppoll(many, sizeof many / sizeof *many, &(struct timespec){0, 1000}, NULL) < 0 &&
                 errno == EINTR;
    }
    return count;
}

/* As a runtime does that goes without libc. */
void reset_sigurg(void)
{
    syscall(SYS_rt_sigaction, SIGURG, (uint64_t[4]){0}, NULL, 8L);
}

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define ON(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
#define FILTER(name, ...)                                                                          \
    static struct sock_filter name##_code[] = {LOAD_NUMBER, __VA_ARGS__};                          \
    struct sock_fprog name = {sizeof name##_code / sizeof *name##_code, name##_code}

/* What a Python needs that only computes, and tells its own CPU time. */
#define ALLOW_COMPUTING                                                                            \
    ON(write, ALLOW), ON(exit_group, ALLOW), ON(brk, ALLOW), ON(mmap, ALLOW), ON(munmap, ALLOW),   \
        ON(clock_gettime, ALLOW)

FILTER(without_handlers, ALLOW_COMPUTING, RETURN(KILL_PROCESS));
FILTER(with_handlers, ALLOW_COMPUTING, ON(rt_sigreturn, ALLOW), RETURN(KILL_PROCESS));
FILTER(without_tracing, ON(perf_event_open, KILL_PROCESS), ON(process_vm_readv, KILL_PROCESS),
       ON(fgetxattr, KILL_PROCESS), RETURN(ALLOW));

#ifdef __x86_64__
long install_without_libc(const struct sock_fprog *filter)
{
    long result = SYS_seccomp;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(filter)
                     : "rcx", "r11", "memory");
    return result;
}
#endif
