/* What decides whether this process may use perf events. Finding out changes nothing. */
#pragma once

#include "base/memory.h"

struct permissions {
    bool has_perf_events; /* the kernel was built with them */
    int paranoid;
    bool is_privileged;     /* CAP_PERFMON or CAP_SYS_ADMIN, where the kernel honours them */
    bool is_admin;          /* CAP_SYS_ADMIN, which every paranoid level lets pass */
    bool is_namespace_root; /* root only inside a user namespace or a container */
    bool is_android;
    bool has_seccomp_filter;
    bool is_call_blocked; /* perf_event_open() is refused before the kernel's code sees it */
    bool opens_own_event; /* the least that can be asked for: its own user-space time */
    bool has_pmu;
    bool are_pmus_hidden; /* sysfs cannot be read, so there may be one all the same */
    uint64_t max_hz;
};

struct permissions permissions_read(void);
/** These two open no event, which a sandbox might punish. */
bool permissions_are_privileged(void);
bool permissions_allow_kernel(void);
/** Whether this process has a capability, such as CAP_IPC_LOCK, outside any user namespace. */
bool permissions_have_capability(unsigned capability);
