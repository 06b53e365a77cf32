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
    MESSAGE_DEBTS,       /* `tid` exits; a struct wait_debts */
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
    __u32 site; /* see wait_site_id() */
    __u32 stack_follows;
} __attribute__((packed));

/** For each site of a thread, the time of the waits that no message has stood for yet. */
struct wait_debts {
    __u32 kind;
    __s32 tid;
    __u32 sites[WAIT_SITES];
    __u64 owed_ns[WAIT_SITES];
};

/** The waits of one thread at one stack pointer. */
struct wait_site {
    __u64 total_ns, owed_ns, usual_ns;
    __u32 last_wait; /* the number of its last among the thread's */
    __u32 samples;   /* up to a few */
    __u64 mark_ns;   /* what it is owed at its next sample; 0 until that is drawn */
};

struct wait_thread {
    __u64 left_ns, woken_ns; /* 0 while it runs, and until it is woken */
    __u64 owed_ns;           /* of all its blocked sites */
    struct wait_waker waker;
    __u8 site; /* 0 if it was preempted */
    __u8 is_target, has_stack;
    __u32 waits;
    __u32 stack_pointers[WAIT_SITES];
    struct wait_site sites[WAIT_SITES];
};

/** It tells the sites of one thread apart, and is never 0. */
static inline __attribute__((always_inline)) __u32 wait_site_id(const struct wait_thread *thread,
                                                                unsigned index)
{
    return index ? thread->stack_pointers[index % WAIT_SITES] | 1 : 2;
}

static inline __attribute__((always_inline)) void wait_debts_list(const struct wait_thread *thread,
                                                                  struct wait_debts *out)
{
    for (unsigned index = 0; index < WAIT_SITES; index++) {
        out->sites[index] = wait_site_id(thread, index);
        out->owed_ns[index] = thread->sites[index].owed_ns;
    }
}

enum { SWITCH_LOG_ENTRIES = 32768 };
enum switch_kind { SWITCH_IN, SWITCH_BLOCKED, SWITCH_PREEMPTED };

struct switch_entry {
    __u64 time_ns; /* monotonic */
    __s32 tid;
    __u32 pid : 24; /* 0 for SWITCH_IN */
    __u32 kind : 8;
};

struct cpu_switches {
    __u64 head, unused[7]; /* how many have been written */
    struct switch_entry entries[SWITCH_LOG_ENTRIES];
};

struct wait_settings {
    __u64 sample_cost_ns; /* each CPU can afford a sample in this time; 0 takes every wait */
    __u64 long_ns, long_cost_ns;
    __u32 pid_namespace; /* its inode, or 0 for the first one */
    __u8 inherits, can_choose_late, logs_switches;
    __u8 knows_targets;     /* by descent alone, so that their event can be off */
    __u8 targets_can_leave; /* as they can a cgroup */
    /* The programs set these. */
    __u8 lacks_output; /* a CPU has come since the outputs were opened */
    __u8 lacks_room;   /* for a thread */
    struct wait_thread newborn;
};
