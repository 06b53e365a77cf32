/* Joins a process and each of its threads to the channel, and takes the samples. */
#include "inprocess/guard.h"
#include "inprocess/guard_own_stack.h"
#include "inprocess/guard_seccomp.h"
#include "inprocess/interpose.h"
#include "inprocess/machine.h"
#include "inprocess/sampler_exec.h"
#include "inprocess/sampler_handlers.h"
#include "inprocess/sampler_mappings.h"
#include "inprocess/sampler_mask.h"
#include "inprocess/sampler_python.h"
#include "inprocess/sampler_signals.h"
#include "inprocess/sampler_timers.h"
#include "inprocess/sampler_writer.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* The kernel maps nothing else this near to the top of the main stack. */
enum { MAIN_STACK_REACH = 64 << 20 };
enum { HANDLER_STACK_REACH = 16384, SMALLEST_PAGE = 4096 };

static struct sampler_channel *channel;
static pthread_key_t exit_key;

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    pid_t tid;
    uintptr_t stack_low, stack_high;
    bool was_held_back;
} thread;

DEFINE_NEXT(pthread_create)
DEFINE_NEXT(pthread_setname_np)

static void copy_registers(struct sampler_message *message, const ucontext_t *context)
{
    const mcontext_t *machine = &context->uc_mcontext;
#if defined(__x86_64__)
    static const uint8_t order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                    REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    message->register_mask = 0xff01ff;
    for (size_t i = 0; i < sizeof order; i++)
        message->registers[i] = machine->gregs[order[i]];
#elif defined(__i386__)
    static const uint8_t order[] = {REG_EAX, REG_EBX, REG_ECX, REG_EDX, REG_ESI,
                                    REG_EDI, REG_EBP, REG_ESP, REG_EIP};
    message->register_mask = 0x1ff;
    for (size_t i = 0; i < sizeof order; i++)
        message->registers[i] = (uint32_t)machine->gregs[order[i]];
#elif defined(__aarch64__)
    message->register_mask = (UINT64_C(1) << 33) - 1;
    for (size_t i = 0; i < 31; i++)
        message->registers[i] = machine->regs[i];
    message->registers[31] = machine->sp;
    message->registers[32] = machine->pc;
#else
    const unsigned long *r0_to_pc =
        (const void *)((const char *)machine + offsetof(mcontext_t, arm_r0));
    message->register_mask = 0xffff;
    for (size_t i = 0; i < 16; i++)
        message->registers[i] = r0_to_pc[i];
#endif
}

/* Not memcpy(): a sanitizer in the program would take a read of the whole stack for a bug. */
static size_t copy_words(uint8_t *to, uintptr_t from, size_t size)
{
    typedef uintptr_t __attribute__((aligned(1), may_alias)) word;
    size_t count = size / sizeof(word);
    for (size_t i = 0; i < count; i++)
        ((word *)to)[i] = ((const volatile word *)from)[i];
    return count * sizeof(word);
}

static long read_own_memory(uint8_t *to, uintptr_t from, size_t size)
{
    /* The kernel reads whole words, and an int that is passed on the stack fills only half. */
    return syscall(SYS_process_vm_readv, thread.tid, &(struct iovec){to, size}, 1UL,
                   &(struct iovec){(void *)from, size}, 1UL, 0UL);
}

static size_t copy_stack(uint8_t *to, uintptr_t sp, size_t max_bytes)
{
    if (sp >= thread.stack_low && sp < thread.stack_high)
        return copy_words(to, sp,
                          thread.stack_high - sp < max_bytes ? thread.stack_high - sp : max_bytes);
    /* A coroutine's stack, whose end is unknown: the kernel stops where memory does. */
    long copied = read_own_memory(to, sp, max_bytes);
    size_t rest_of_page = -sp % SMALLEST_PAGE;
    if (copied < 0 && errno != EFAULT)
        return copy_words(to, sp, rest_of_page < max_bytes ? rest_of_page : max_bytes);
    return copied < 0 ? 0 : copied;
}

/*
 * Send what lies beyond the copy of a thread's own stack, and return its size. The kernel reads it,
 * as a program can have put guard pages in there, for coroutines.
 */
static size_t send_outer_stack(uintptr_t sp, size_t copied)
{
    if (!copied || sp < thread.stack_low || sp >= thread.stack_high ||
        thread.stack_high - sp > channel->max_stack_bytes)
        return 0;
    size_t sent = 0;
    for (size_t left; (left = thread.stack_high - sp - copied - sent) >= sizeof sp;) {
        struct sampler_message *message = sampler_claim(SAMPLER_OUTER_STACK);
        if (!message)
            break;
        size_t size = left < SAMPLER_PAYLOAD_BYTES ? left : SAMPLER_PAYLOAD_BYTES;
        long count = read_own_memory(message->payload, sp + copied + sent, size);
        message->outer_size = sent;
        message->payload_size = count < 0 ? 0 : count;
        sent += message->payload_size;
        sampler_publish(message);
        if (count != (long)size)
            break;
    }
    return sent;
}

/* ThreadSanitizer delivers signals late, with a copy of the context: the stack has moved on. */
static bool is_fresh(const ucontext_t *context)
{
    return (uintptr_t)context - (uintptr_t)__builtin_frame_address(0) < HANDLER_STACK_REACH;
}

/* A long system call or missed ticks make a sample as late, but leave it in the right place. */
static bool was_held_back(uint64_t period_ns, const ucontext_t *context)
{
    return sampler_follows_handler(context) && period_ns > channel->interval_ns + channel->tick_ns;
}

static void take_sample(const siginfo_t *info, const ucontext_t *context)
{
    if (atomic_load_explicit(&channel->is_closed, memory_order_relaxed) ||
        atomic_load_explicit(&channel->is_paused, memory_order_relaxed))
        return;
    /* Intervals that end between two ticks come as one signal. */
    uint64_t period_ns =
        channel->interval_ns * (1 + (info->si_code == SI_TIMER ? (uint64_t)info->si_overrun : 0));
    if (was_held_back(period_ns, context)) {
        if (!thread.was_held_back)
            sampler_count_unsampled(UNSAMPLED_IN_HANDLER);
        thread.was_held_back = true;
        return;
    }
    uintptr_t pc = CONTEXT_PC(context);
    struct sampler_message *message = channel->is_beside_perf || sampler_update_mappings(pc)
                                          ? sampler_claim(SAMPLER_SAMPLE)
                                          : NULL;
    if (!message) {
        atomic_fetch_add(&channel->lost_samples, 1);
        return;
    }
    message->period_ns = period_ns;
    message->pc = pc;
    copy_registers(message, context);
    if (is_fresh(context))
        message->payload_size =
            copy_stack(message->payload, CONTEXT_SP(context), channel->stack_bytes);
    message->python_size =
        message->payload_size ? sampler_python_capture(message->python, sizeof message->python) : 0;
    message->outer_size = send_outer_stack(CONTEXT_SP(context), message->payload_size);
    sampler_publish(message);
}

static void end_thread(void *unused)
{
    (void)unused;
    sampler_timers_end_thread();
}

static void announce(void)
{
    struct sampler_message *message = sampler_claim(SAMPLER_STARTED);
    if (message)
        sampler_publish(message);
}

static bool may_join(const struct sampler_channel *found)
{
    return !found->is_closed && (!found->only_pid || found->only_pid == getpid()) &&
           (!found->is_beside_perf || found->namespaces == sampler_own_namespaces());
}

static void begin_process(void)
{
    sampler_writer_begin_process(channel);
    sampler_writer_begin_thread();
    thread.tid = current_tid();
    thread.was_held_back = false;
    bool has_timer = sampler_timers_begin_process(channel->interval_ns, channel->is_beside_perf);
    if (!has_timer)
        sampler_count_unsampled(UNSAMPLED_NO_TIMER);
    sampler_mask_begin_thread(sampler_mask_get());
    if (has_timer || !channel->is_beside_perf)
        announce();
}

static void follow_fork(void)
{
    if (!guard_signal())
        return;
    int saved_errno = errno;
    sampler_forget_handlers();
    sampler_inherit_mappings();
    sampler_python_forget();
    if (!may_join(channel)) {
        sampler_timers_forget();
        sampler_release_signal();
    } else {
        begin_process();
    }
    errno = saved_errno;
}

/* The path is in /proc, where it can come to mean another file once the recorder has gone. */
static struct sampler_channel *map_channel(const char *name)
{
    char *path;
    struct stat status;
    unsigned long long inode = strtoull(name, &path, 10);
    if (*path++ != ':' || stat(path, &status) < 0 || status.st_ino != inode ||
        !S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof *channel)
        return NULL;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct sampler_channel *found =
        mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (found == MAP_FAILED)
        return NULL;
    madvise(found, status.st_size, MADV_DONTDUMP);
    if (memcmp(found->magic, SAMPLER_MAGIC, sizeof SAMPLER_MAGIC) == 0 && may_join(found))
        return found;
    munmap(found, status.st_size);
    return NULL;
}

static void attach(void)
{
    int saved_errno = errno;
    char *name = getenv(SAMPLER_VARIABLE);
    bool is_for_python = !name;
    if (is_for_python && (name = sampler_hide_from_environment()) && !sampler_python_find())
        name = NULL;
    char *file = name ? strchr(name, ':') : NULL;
    if (file && !guard_has_seen_hazard() && guard_trusts_filters(name) &&
        pthread_key_create(&exit_key, end_thread) == 0 && (channel = map_channel(file + 1))) {
        /* These bytes lie above the first frame of the main thread. */
        thread.stack_high = getauxval(AT_RANDOM);
        thread.stack_low = thread.stack_high - MAIN_STACK_REACH;
        if (!is_for_python)
            sampler_prepare_exec(name);
        if (!is_for_python && channel->reads_python)
            sampler_python_find();
        sampler_claim_signal(take_sample);
        pthread_atfork(NULL, NULL, follow_fork);
        begin_process();
        sampler_follow_loader();
    }
    errno = saved_errno;
}

/* The constructor of another library may start a thread before ours has run. */
__attribute__((constructor)) static void attach_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
}

struct thread_start {
    void *(*run)(void *);
    void *argument;
    uint64_t mask;
};

__attribute__((noinline)) static struct thread_start begin_thread(struct thread_start *allocated)
{
    struct thread_start start = *allocated;
    free(allocated);
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        thread.stack_low = (uintptr_t)low;
        thread.stack_high = (uintptr_t)low + size;
        pthread_attr_destroy(&attributes);
    }
    pthread_setspecific(exit_key, &thread);
    own_stack_begin_thread();
    sampler_writer_begin_thread();
    thread.tid = current_tid();
    if (!sampler_timers_begin_thread())
        sampler_count_unsampled(UNSAMPLED_NO_TIMER);
    else if (channel->is_beside_perf)
        announce();
    sampler_mask_begin_thread(start.mask);
    return start;
}

/* It ends in a tail call, and so appears in no stack. */
static void *run_thread(void *allocated)
{
    struct thread_start start = begin_thread(allocated);
    return start.run(start.argument);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
EXPORTED int pthread_create(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                            void *argument)
{
    attach_once();
    struct thread_start *start = sampler_is_active() ? malloc(sizeof *start) : NULL;
    if (!start)
        return next_pthread_create()(out, attributes, run, argument);
    *start = (struct thread_start){.run = run, .argument = argument, .mask = sampler_mask_get()};
    int code = next_pthread_create()(out, attributes, run_thread, start);
    if (code)
        free(start);
    return code;
}

INTERPOSE(int, pthread_setname_np, pthread_t named, const char *name)
{
    int code = next_pthread_setname_np()(named, name);
    if (pthread_equal(named, pthread_self()))
        guard_notify(GUARD_AFTER_RENAME);
    else
        sampler_note_other_name();
    return code;
}
