/* What the eBPF programs that choose among waits share with the recorder. */
#pragma once

#include <linux/types.h>

enum { WAIT_SITES = 16, WAIT_MAX_THREADS = 16384, WAIT_SHORT_COPY_BYTES = 16384 };

/* Each CPU has one of each. A sample takes the room of its whole copy in the ring. */
enum wait_output { OUTPUT_NO_STACK, OUTPUT_SHORT_COPY, OUTPUT_FULL_COPY, OUTPUT_COUNT };

enum wait_message_kind {
    MESSAGE_FIRST_STACK, /* of the thread, as it leaves its CPU */
    MESSAGE_LAST_STACK,  /* as it is back on one */
    MESSAGE_WAKER_STACK, /* of the thread that wakes `tid` */
    MESSAGE_END,         /* `tid` is about to run; it has no stack */
    MESSAGE_CLOCK,       /* a sample of the CPU's clock */
};

struct wait_waker {
    __s32 pid, tid; /* 0 for an interrupt, or a task of another namespace */
    char comm[16];
};

/** The raw data of a sample. Ids are those of the recorder's namespace. */
struct wait_message {
    __u32 kind;
    __s32 tid;
    /* The rest is for MESSAGE_END, and is absent otherwise. */
    __u64 runnable_ns;
    __u64 others_ns, owed_ns; /* it stands for that much of the waits that had no message */
    struct wait_waker waker;
    __u32 stack_follows;
} __attribute__((packed));

/** The waits of one thread at one stack pointer. */
struct wait_site {
    __u64 total_ns, owed_ns, usual_ns;
    __u64 jitter; /* moves the next sample, so that no rhythm of the program's can meet them */
};

struct wait_thread {
    __u64 left_ns, woken_ns; /* 0 while it runs, and until it is woken */
    __u64 owed_ns;           /* of all its blocked sites */
    struct wait_waker waker;
    __u8 site; /* 0 if it was preempted */
    __u8 is_target, has_left, has_stack;
    __u32 stack_pointers[WAIT_SITES];
    struct wait_site sites[WAIT_SITES];
};

struct wait_settings {
    __u64 sample_cost_ns; /* each CPU can afford a sample in this time; 0 takes every wait */
    __u64 long_ns, long_cost_ns;
    __u32 pid_namespace; /* its inode, or 0 for the first one */
    __u8 inherits, can_choose_late;
    __u8 lacks_output; /* set by the programs: a CPU has come since its outputs were opened */
    struct wait_thread newborn;
};
