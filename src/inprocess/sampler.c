#include "inprocess/sampler.h"

#include "inprocess/guard.h"
#include "inprocess/guard_own_stack.h"
#include "inprocess/guard_seccomp.h"
#include "inprocess/guard_threads.h"
#include "inprocess/interpose.h"
#include "inprocess/machine.h"
#include "inprocess/sampler_clock.h"
#include "inprocess/sampler_exec.h"
#include "inprocess/sampler_handlers.h"
#include "inprocess/sampler_mappings.h"
#include "inprocess/sampler_mask.h"
#include "inprocess/sampler_python.h"
#include "inprocess/sampler_signals.h"
#include "inprocess/sampler_stack.h"
#include "inprocess/sampler_timers.h"
#include "inprocess/sampler_writer.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { HANDLER_STACK_REACH = 16384 };
/* Python's channel, which nobody has asked for, takes at most this part of an address space. */
enum { ADDRESS_SPACE_DIVISOR = 16 };

static struct sampler_channel *channel;
static pthread_key_t exit_key;
static uid_t joining_user;
static pid_t memory_owner; /* a child of vfork() has another pid */
/* A closed one, for a process that stands by for a recorder. NULL in any other. */
static struct sampler_channel *no_channel;

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    bool was_held_back;
} thread;

static char own_copy;
EXPORTED extern char sonde_sampler_copy __attribute__((alias("own_copy")));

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
    message->signal_frame = (uintptr_t)context;
    copy_registers(message, context);
    if (is_fresh(context))
        sampler_stack_add(message, CONTEXT_SP(context));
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

static size_t size_of(const struct sampler_channel *found)
{
    return sizeof *found + found->slot_count * sizeof *found->slots;
}

static bool has_room_for(const struct sampler_channel *found)
{
    struct rlimit limit;
    return !found->is_beside_perf || getrlimit(RLIMIT_AS, &limit) < 0 ||
           limit.rlim_cur / ADDRESS_SPACE_DIVISOR >= size_of(found);
}

static bool may_join(const struct sampler_channel *found, int32_t invited_pid)
{
    return !found->is_closed &&
           (!found->only_pid || found->only_pid == getpid() || invited_pid == getpid()) &&
           (!found->is_beside_perf || found->namespaces == sampler_own_namespaces());
}

static void begin_process(void)
{
    sampler_writer_begin_process(channel);
    sampler_writer_begin_thread();
    if (!channel->interval_ns) {
        announce();
        return;
    }
    thread.was_held_back = false;
    bool has_timer = sampler_timers_begin_process(channel);
    if (!has_timer)
        sampler_count_unsampled(UNSAMPLED_NO_TIMER);
    sampler_mask_begin_thread(sampler_mask_get());
    if (has_timer || !channel->is_beside_perf)
        announce();
}

static void follow_fork(void)
{
    /* In a sandbox, even this call may be fatal. */
    memory_owner = channel->is_beside_perf && guard_knows_all_filters() ? getpid() : 0;
    if (!sampler_has_joined())
        return;
    int saved_errno = errno;
    sampler_forget_handlers();
    sampler_inherit_mappings();
    sampler_python_forget();
    if (sampler_may_call_kernel() && may_join(channel, 0)) {
        begin_process();
    } else if (no_channel) {
        channel = no_channel;
        begin_process();
    } else if (guard_signal()) {
        sampler_timers_forget();
        sampler_release_signal();
    } else {
        sampler_writer_end_process();
    }
    errno = saved_errno;
}

/* The path is in /proc, where it can come to mean another file once the recorder has gone. */
static struct sampler_channel *map_channel(const char *name, int32_t invited_pid)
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
    if (memcmp(found->magic, SAMPLER_MAGIC, sizeof SAMPLER_MAGIC) == 0 &&
        may_join(found, invited_pid) && has_room_for(found))
        return found;
    munmap(found, status.st_size);
    return NULL;
}

/* A dormant heap library can be loaded beside the signal engine's. Each has all of this code. */
static bool is_first_copy(void)
{
    char *volatile first = &sonde_sampler_copy;
    return first == &own_copy;
}

static void attach(void)
{
    if (!is_first_copy())
        return;
    int saved_errno = errno;
    char *name = getenv(SAMPLER_VARIABLE);
    bool is_for_python = !name;
    if (is_for_python)
        name = sampler_hide_from_environment();
    char *file = name ? strchr(name, ':') : NULL;
    if (file && !guard_has_seen_hazard() && guard_trusts_filters(name) &&
        (!is_for_python || sampler_python_find()) &&
        pthread_key_create(&exit_key, end_thread) == 0 && (channel = map_channel(file + 1, 0))) {
        joining_user = geteuid();
        memory_owner = getpid();
        guard_redirect_sandbox_calls();
        sampler_clock_find();
        sampler_stack_begin_main();
        if (!is_for_python)
            sampler_prepare_exec(name, channel->heap_interval);
        if (!is_for_python && channel->reads_python)
            sampler_python_find();
        if (channel->interval_ns)
            sampler_claim_signal(take_sample);
        else
            sampler_do_without_signal();
        pthread_atfork(NULL, NULL, follow_fork);
        begin_process();
        sampler_follow_loader();
    }
    errno = saved_errno;
}

/* The constructor of another library may start a thread before ours has run. */
__attribute__((constructor)) void sampler_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
}

void sampler_follow_user(void)
{
    uid_t real, effective, saved;
    if (!channel || !channel->is_beside_perf || !guard_knows_all_filters() ||
        memory_owner != getpid() || getresuid(&real, &effective, &saved) < 0 ||
        real == joining_user || effective == joining_user || saved == joining_user)
        return;
    sampler_stop();
    /* Other threads can still look at it, so private pages take its place. */
    char settings[offsetof(struct sampler_channel, is_closed)];
    memcpy(settings, channel, sizeof settings);
    if (mmap(channel, size_of(channel), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        return;
    memcpy(channel, settings, sizeof settings);
    channel->is_closed = true;
}

bool sampler_stand_by(char *harmless_filters)
{
    static struct sampler_channel closed;
    if (channel ? channel->interval_ns
                : !is_first_copy() || guard_has_seen_hazard() ||
                      !guard_trusts_filters(harmless_filters))
        return false;
    closed.is_closed = true;
    no_channel = &closed;
    if (channel)
        return true;
    channel = no_channel;
    guard_redirect_sandbox_calls();
    sampler_clock_find();
    sampler_stack_begin_main();
    sampler_prepare_exec(NULL, true);
    sampler_python_find();
    sampler_do_without_signal();
    pthread_atfork(NULL, NULL, follow_fork);
    begin_process();
    return true;
}

/* A thread may yet write to a former channel, so none is unmapped: the last but one is replaced. */
static struct sampler_channel *take_old_place(struct sampler_channel *found)
{
    static struct sampler_channel *last, *last_but_one;
    size_t size = size_of(found);
    if (last_but_one && last_but_one->slot_count == found->slot_count &&
        mremap(found, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, last_but_one) != MAP_FAILED)
        found = last_but_one;
    last_but_one = last;
    return last = found;
}

bool sampler_rejoin(const char *name, int32_t invited_pid)
{
    const char *file = no_channel ? strchr(name, ':') : NULL;
    struct sampler_channel *found = file ? map_channel(file + 1, invited_pid) : NULL;
    if (!found)
        return false;
    channel = take_old_place(found);
    sampler_rename_channel(name);
    sampler_forget_mappings();
    sampler_python_forget();
    sampler_writer_rejoin(channel);
    if (!sampler_thread_id())
        sampler_writer_begin_thread();
    announce();
    return true;
}

static void begin_timing_thread(uint64_t mask)
{
    pthread_setspecific(exit_key, &thread);
    own_stack_begin_thread();
    if (!sampler_timers_begin_thread())
        sampler_count_unsampled(UNSAMPLED_NO_TIMER);
    else if (channel->is_beside_perf)
        announce();
    sampler_mask_begin_thread(mask);
}

static void begin_thread(uint64_t mask)
{
    sampler_is_at_work = true;
    sampler_stack_begin_thread();
    sampler_writer_begin_thread();
    if (channel->interval_ns)
        begin_timing_thread(mask);
    sampler_is_at_work = false;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
EXPORTED int pthread_create(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                            void *argument)
{
    sampler_attach();
    sampler_python_note_thread();
    sampler_is_at_work = true;
    struct thread_start *start =
        sampler_has_joined() && sampler_may_call_kernel() && sampler_is_active()
            ? guard_allocate_start(begin_thread, sampler_mask_get())
            : NULL;
    sampler_is_at_work = false;
    return guard_create_thread(out, attributes, run, argument, start);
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
