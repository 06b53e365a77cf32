/* What the eBPF program shares with the recorder. */
#pragma once

#include <linux/types.h>

struct signals_settings {
    __u64 roster_distance;                   /* from the handler */
    __u64 namespace_device, namespace_inode; /* of the ids in the roster */
    __u32 roster_entries, roster_key;
    __u32 harmless_filters;
    __u32 signal_value;
};
