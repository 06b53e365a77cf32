#include "perf/obstacle.h"

#include "base/file.h"
#include "perf/event.h"
#include "perf/pmu.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>

#define ANDROID_ROOT_REMEDY "run 'adb root', or use --sudo"

enum { KB = 1024, DEFAULT_MLOCK_KB = 516, KALLSYMS_PEEK_BYTES = 64 * KB };

static struct error *explain_blocked_call(const struct permissions *permissions)
{
    if (permissions->has_seccomp_filter)
        return error_new("a seccomp filter blocks perf_event_open; allow that call (Docker: "
                         "--cap-add PERFMON, systemd: SystemCallFilter=perf_event_open)");
    if (!permissions->has_perf_events)
        return error_new("this kernel or sandbox has no perf events; use a kernel built with "
                         "CONFIG_PERF_EVENTS");
    return error_new("an emulator or a sandbox blocks perf_event_open; run outside it");
}

static int paranoid_needed(const struct perf_event_attr *attr, enum open_target target)
{
    if (attr->type == PERF_TYPE_TRACEPOINT && (attr->sample_type & PERF_SAMPLE_RAW))
        return -1;
    return target == OPEN_WHOLE_CPU ? 0 : attr->exclude_kernel ? 2 : 1;
}

/* `top` takes the whole machine unless it is given a target, which is seldom what its user needs.
 */
static const char *smaller_target(const struct permissions *permissions, int needed)
{
    if (needed != 0)
        return "";
    return permissions->paranoid > 2
               ? "; for a process of your own (-p, or a command), level 2 is enough"
               : "; a process of your own (-p, or a command) needs no change";
}

static struct error *explain_paranoid(const struct permissions *permissions, int needed)
{
    /* Clearing perf_harden sets the level to 1 or lower. */
    if (permissions->is_android && permissions->paranoid > 2 && needed >= 1)
        return error_new("Android's security.perf_harden has set kernel.perf_event_paranoid to %d; "
                         "run 'adb shell setprop security.perf_harden 0'",
                         permissions->paranoid);
    return error_new("kernel.perf_event_paranoid is %d; run 'sysctl kernel.perf_event_paranoid=%d' "
                     "as root%s%s",
                     permissions->paranoid, needed,
                     permissions->is_namespace_root
                         ? " on the host, since this root lacks CAP_PERFMON there"
                         : ", or run Sonde as root",
                     smaller_target(permissions, needed));
}

static struct error *explain_refusal(const struct permissions *permissions,
                                     const struct perf_event_attr *attr, enum open_target target)
{
    int needed = paranoid_needed(attr, target);
    /* Levels above 2 are distributions' own. Some ignore CAP_PERFMON, and other kernels, them. */
    if (permissions->paranoid > 2 && !permissions->opens_own_event && !permissions->is_admin)
        return explain_paranoid(permissions, permissions->is_privileged ? 2 : needed);
    if (!permissions->is_privileged && MIN(permissions->paranoid, 2) > needed)
        return explain_paranoid(permissions, needed);
    bool is_confined = permissions->is_android && !permissions->is_admin;
    /* The policy grants these to neither the shell user nor an app, whatever the level. */
    if (is_confined && (target == OPEN_WHOLE_CPU || attr->type == PERF_TYPE_TRACEPOINT))
        return error_new("Android's SELinux policy keeps %s for root; " ANDROID_ROOT_REMEDY,
                         target == OPEN_WHOLE_CPU ? "whole CPUs" : "tracepoints");
    if (target == OPEN_OTHER_PROCESS && permissions->opens_own_event)
        return error_new("ptrace permission is missing: the process is another user's, or is not "
                         "dumpable; %s",
                         permissions->is_android ? "use run-as with a debuggable app, or root"
                                                 : "run as its user, or as root");
    /* One who may open any event at all is the shell user, or has as much. */
    if (is_confined)
        return error_new("Android's SELinux policy forbids it; %s",
                         permissions->opens_own_event ? ANDROID_ROOT_REMEDY
                                                      : "use the adb shell user, or root");
    return error_new("a security module or the kernel's lockdown forbids it; look for the denial "
                     "in the kernel's log");
}

static bool needs_core_pmu(const struct perf_event_attr *attr)
{
    return event_is_generic_hardware(attr) || attr->type == PERF_TYPE_RAW;
}

static struct error *explain_unsupported(const struct permissions *permissions, int code,
                                         const struct perf_event_attr *attr)
{
    if (code == EINVAL && attr->freq && attr->sample_freq > permissions->max_hz)
        return error_new("kernel.perf_event_max_sample_rate is %" PRIu64 ", below the %" PRIu64
                         " Hz asked for; lower -F, or raise that sysctl",
                         permissions->max_hz, (uint64_t)attr->sample_freq);
    if (needs_core_pmu(attr) && permissions->are_pmus_hidden)
        return error_new("the kernel does not offer it, and " PMU_DIRECTORY " cannot be read to "
                         "tell why; use cpu-clock, or look again %s",
                         permissions->is_android ? "as root" : "where sysfs can be read");
    if (needs_core_pmu(attr) && !permissions->has_pmu)
        return error_new("this machine has no PMU, as is usual in a virtual machine; use "
                         "cpu-clock, or have the hypervisor expose one");
    if (code == ENOENT && attr->type != PERF_TYPE_SOFTWARE)
        return error_new("this machine has no such event; see 'sonde list'");
    if (code == EOPNOTSUPP && attr->precise_ip)
        return error_new("the PMU is not that precise; use fewer p, or :P");
    if (attr->sample_period && (code == EOPNOTSUPP || attr->type >= PERF_TYPE_MAX))
        return error_new("its PMU cannot sample it as asked; count it with 'sonde stat'");
    if (code == EINVAL && attr->type != PERF_TYPE_SOFTWARE)
        return error_new("its PMU rejects it, its modifiers or its group; see 'sonde list', or "
                         "try a smaller group");
    return error_new("%s", strerror(code));
}

static struct error *explain(const struct permissions *permissions, int code,
                             const struct perf_event_attr *attr, enum open_target target)
{
    if (permissions->is_call_blocked)
        return explain_blocked_call(permissions);
    switch (code) {
    case EACCES:
    case EPERM:
        return explain_refusal(permissions, attr, target);
    case ENOENT:
    case EOPNOTSUPP:
    case EINVAL:
        return explain_unsupported(permissions, code, attr);
    case EMFILE:
        return obstacle_descriptors(0);
    case ENFILE:
        return error_new("the whole system is out of descriptors; raise fs.file-max");
    case EBUSY:
        return error_new("another program has the PMU to itself; end that program");
    case ENODEV:
        return error_new("its CPU is offline, or lacks the feature");
    default:
        return error_new("%s", strerror(code));
    }
}

struct error *obstacle_find(const struct permissions *permissions, int code,
                            const struct perf_event_attr *attr, enum open_target target)
{
    struct error *error = explain(permissions, code, attr, target);
    error->code = code;
    return error;
}

struct error *obstacle_explain(int code, const char *event_name, const struct perf_event_attr *attr,
                               enum open_target target)
{
    struct permissions permissions = permissions_read();
    return error_wrap(obstacle_find(&permissions, code, attr, target), "cannot open %s",
                      event_name);
}

static struct error *try_clock(bool with_kernel, enum open_target target)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .disabled = true,
                                   .exclude_kernel = !with_kernel,
                                   .exclude_hv = true};
    OWNED_FD int fd = target == OPEN_WHOLE_CPU ? event_open(&attr, -1, sched_getcpu(), -1, 0)
                                               : event_open(&attr, 0, -1, -1, 0);
    if (fd >= 0)
        return NULL;
    int code = errno;
    struct permissions permissions = permissions_read();
    return obstacle_find(&permissions, code, &attr, target);
}

struct error *obstacle_kernel_time(void)
{
    return try_clock(true, OPEN_OWN_PROCESS);
}

struct error *obstacle_for_whole_cpus(struct error *error)
{
    struct error *wider = error && error->code == EACCES ? try_clock(false, OPEN_WHOLE_CPU) : NULL;
    if (!wider)
        return error;
    error_destroy(error);
    return error_wrap(wider, "cannot watch whole CPUs");
}

const char *obstacle_remedy(const struct error *obstacle)
{
    const char *end = strstr(obstacle->message, "; ");
    return end ? end + strlen("; ") : obstacle->message;
}

struct error *obstacle_descriptors(size_t needed)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t max_fds = limit.rlim_cur;
    struct error *error =
        needed ? error_new("about %zu descriptors are needed, and the limit is %" PRIu64
                           "; raise the hard limit (ulimit -Hn), or watch fewer events or threads",
                           needed, max_fds)
               : error_new("all %" PRIu64 " descriptors are in use; raise the hard limit "
                           "(ulimit -Hn), or watch fewer events or threads",
                           max_fds);
    error->code = EMFILE;
    return error;
}

static uint64_t free_kb_for_each_cpu(void)
{
    return file_read_number("/proc/sys/kernel/perf_event_mlock_kb", DEFAULT_MLOCK_KB);
}

uint64_t obstacle_lockable_bytes(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY || permissions_have_capability(CAP_IPC_LOCK) ||
        file_read_number("/proc/sys/kernel/perf_event_paranoid", 0) < 0)
        return UINT64_MAX;
    return limit.rlim_cur + free_kb_for_each_cpu() * KB * sysconf(_SC_NPROCESSORS_ONLN);
}

struct error *obstacle_locked_memory(uint64_t bytes)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    uint64_t total_kb = bytes / KB * sysconf(_SC_NPROCESSORS_ONLN);
    return error_new("rings need %" PRIu64 " KB of locked memory, but ulimit -l is %" PRIu64
                     ", and this user's recordings share kernel.perf_event_mlock_kb, %" PRIu64
                     " for each CPU; run 'ulimit -l %" PRIu64 "', or end other recordings",
                     total_kb, (uint64_t)limit.rlim_cur / KB, free_kb_for_each_cpu(), total_kb);
}

/* The list may begin with per-CPU symbols, whose addresses are 0 by right. Code's never are. */
static bool shows_code_addresses(int kallsyms)
{
    OWNED_MEMORY char *text = memory_new(KALLSYMS_PEEK_BYTES + 1, 1);
    ssize_t got;
    for (size_t size = 0; (got = read(kallsyms, text + size, KALLSYMS_PEEK_BYTES - size)) > 0;) {
        size += got;
        const char *code = strcasestr(text, " t ");
        if (!code)
            continue;
        const char *previous_end = memrchr(text, '\n', code - text);
        return strtoull(previous_end ? previous_end : text, NULL, 16) != 0;
    }
    return false;
}

struct error *obstacle_kernel_addresses(void)
{
    OWNED_FD int kallsyms = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    if (kallsyms < 0)
        return error_new("/proc/kallsyms cannot be read (%s); run as root, outside any container",
                         strerror(errno));
    if (shows_code_addresses(kallsyms))
        return NULL;
    int restriction = file_read_number("/proc/sys/kernel/kptr_restrict", 0);
    int paranoid = file_read_number("/proc/sys/kernel/perf_event_paranoid", 0);
    if (permissions_have_capability(CAP_SYSLOG) && restriction > 1)
        return error_new("kernel.kptr_restrict is %d, which hides kernel addresses even from root; "
                         "run 'sysctl kernel.kptr_restrict=1'",
                         restriction);
    if (!restriction && paranoid <= 1)
        return error_new("/proc/kallsyms is masked; run outside the container");
    return error_new("kernel addresses are hidden, as kernel.kptr_restrict is %d and "
                     "kernel.perf_event_paranoid is %d; run 'sysctl%s%s' as root",
                     restriction, paranoid, restriction ? " kernel.kptr_restrict=0" : "",
                     paranoid > 1 ? " kernel.perf_event_paranoid=1" : "");
}
