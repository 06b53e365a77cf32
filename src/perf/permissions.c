#include "perf/permissions.h"

#include "base/file.h"
#include "perf/pmu.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PARANOID_PATH "/proc/sys/kernel/perf_event_paranoid"
/* The kernel gives the first user namespace this inode. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU

enum { CAPABILITY_PERFMON = 38, DEFAULT_PARANOID = 2 };

static bool is_in_user_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != FIRST_USER_NAMESPACE;
}

bool permissions_have_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[capability / 32].effective >> capability % 32 & 1) && !is_in_user_namespace();
}

bool permissions_are_privileged(void)
{
    return permissions_have_capability(CAP_SYS_ADMIN) ||
           permissions_have_capability(CAPABILITY_PERFMON);
}

bool permissions_allow_kernel(void)
{
    return permissions_are_privileged() || file_read_number(PARANOID_PATH, DEFAULT_PARANOID) <= 1;
}

static bool has_seccomp_filter(void)
{
    OWNED_MEMORY char *status = file_read_text("/proc/self/status");
    return status && strstr(status, "\nSeccomp:\t2");
}

/* The kernel checks the flags before any permission, so another answer is not the kernel's. */
static bool is_call_blocked(void)
{
    OWNED_FD int fd = event_open(&(struct perf_event_attr){0}, 0, -1, -1, ~0UL);
    return fd < 0 && errno != EINVAL;
}

static bool opens_own_event(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_TASK_CLOCK,
                                   .disabled = true,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    OWNED_FD int fd = event_open(&attr, 0, -1, -1, 0);
    return fd >= 0;
}

/* A kernel with perf events lists at least the software PMU. */
static void find_pmus(struct permissions *permissions)
{
    SCOPED(pmus) struct pmus pmus;
    pmus_init(&pmus, PMU_DIRECTORY);
    permissions->are_pmus_hidden = permissions->has_perf_events && !pmus.count;
    vector_each (pmu, &pmus)
        permissions->has_pmu |= pmu->is_core;
}

struct permissions permissions_read(void)
{
    struct permissions found = {
        .paranoid = file_read_number(PARANOID_PATH, DEFAULT_PARANOID),
        .is_privileged = permissions_are_privileged(),
        .is_admin = permissions_have_capability(CAP_SYS_ADMIN),
        .is_android = access("/system/bin/setprop", F_OK) == 0,
        .has_seccomp_filter = has_seccomp_filter(),
        .is_call_blocked = is_call_blocked(),
        .opens_own_event = opens_own_event(),
        .max_hz = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", INT64_MAX),
    };
    found.has_perf_events = !found.is_call_blocked || access(PARANOID_PATH, F_OK) == 0;
    found.is_namespace_root = geteuid() == 0 && !found.is_privileged;
    find_pmus(&found);
    return found;
}
