/* What the eBPF program shares with the recorder. */
#pragma once

#include <linux/types.h>

enum { STACK_COPY_PAGE = 4096, STACK_COPY_MAX_BYTES = 1 << 20 };

/** In a map, as Debian 12's bpftool and libbpf disagree about a skeleton's global variables. */
struct stack_copy_settings {
    __u64 kernel_copy_bytes; /* what the kernel is sure to have room for */
    __u64 wakeup_bytes;
    __u8 unreadable_page[STACK_COPY_PAGE];
};

/** A record in the BPF ring. The stack follows, from the start of the page that holds `sp`. */
struct stack_copy_header {
    __u64 sample_position; /* in the perf ring of `cpu` */
    __u64 sp;
    __u32 cpu;
    __u32 size; /* from `sp` up */
};
