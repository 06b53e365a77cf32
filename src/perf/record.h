/* One decoded record. Every source of samples speaks in these: rings, signals and perf.data. */
#pragma once

#include "base/build_id.h"

#include <linux/perf_event.h>

enum record_kind {
    RECORD_IGNORED, /* of a known type that Sonde has no use for */
    RECORD_UNKNOWN,
    RECORD_SAMPLE,
    RECORD_MAP,
    RECORD_KSYMBOL, /* kernel code that was made or freed at run time */
    RECORD_COMM,
    RECORD_FORK,
    RECORD_EXIT,
    RECORD_SWITCH,
    RECORD_HEAP, /* a `sample` of a process that has no stack, and is never dropped */
    RECORD_GAP,  /* mappings may have changed unseen: those of `pid`, or with 0 anyone's */
    RECORD_NOTE, /* for the reader, from the recorder */
    RECORD_SPAN, /* a call that ended at its time; PART_TEXT is its name */
    RECORD_LOST,
    RECORD_LOST_IN_HARDWARE,
    RECORD_LOST_IN_QUEUE,
    RECORD_LOST_TRACKING, /* mappings may have changed unseen; the count may be 0 */
    RECORD_THROTTLE,
};

/* It holds the user chain of earlier samples: RECORD_IGNORED, with a cookie and PART_CHAIN. */
enum { RECORD_TYPE_DEFERRED_CHAIN = 22 };

/** What a sample was asked to hold of the user stack. */
enum call_graph { CALL_GRAPH_NONE, CALL_GRAPH_CHAIN, CALL_GRAPH_COPY };

/* The parts of a record that vary in length. */
enum record_part {
    PART_TEXT,      /* a mapping's path, or a thread's or a symbol's name, with its NUL */
    PART_CHAIN,     /* 64-bit addresses and PERF_CONTEXT markers */
    PART_REGISTERS, /* 64 bits for each bit of `register_mask`; without one, the pc and sp */
    PART_COUNTERS,  /* as PERF_SAMPLE_READ lays them out */
    PART_RAW,       /* as PERF_SAMPLE_RAW gives it */
    PART_BRANCHES,  /* struct perf_branch_entry, the newest first, if all taken ones are kept */
    PART_WAIT,      /* a struct wait_record */
    PART_CAPTURED,  /* a runtime's frames, as the sampler read them in the thread */
    PART_STACK,     /* the valid bytes from the stack pointer up */
    PART_COUNT
};

/** What the recorder knows of a wait. With a `woken_tid`, the sample is only its waker's stack. */
struct wait_record {
    uint64_t length_ns, runnable_ns; /* as in struct wait */
    uint64_t waker_sample_ns;        /* the time of that sample, or 0 */
    int32_t woken_tid, waker_pid, waker_tid;
    char waker_comm[16];
    uint32_t site; /* the same for a thread's waits at one place; or 0 */
    bool is_debt;  /* it is no wait, but time of those that had no sample */
};

struct record {
    enum record_kind kind;
    uint32_t event; /* the profile's id for it, which the source fills in */
    uint64_t id;    /* the kernel's id for the event, or 0 */
    uint64_t time_ns;
    int32_t pid, tid, cpu; /* -1 if unknown */
    bool in_kernel, in_guest;
    union {
        struct {
            uint64_t ip, period, register_mask;
            uint64_t cookie; /* not 0 where the user chain follows in a record of its own */
            const struct trace_format *format; /* of PART_RAW, or NULL; it outlives the record */
            uint64_t block_size;               /* of an allocation */
            uint32_t block;                    /* its number, or 0 for a sample of something else */
            uint32_t copy_size;                /* the room for PART_STACK, valid or not */
            enum call_graph call_graph;
            bool is_32_bit;            /* the ABI of `register_mask`; see word_size_of_sample() */
            bool was_shortened;        /* the stack copy, under overload */
            bool was_copy_empty;       /* the kernel's, which a longer one has replaced */
            bool callers_are_adjusted; /* the chain's callers already point into their calls */
            bool counters_are_growth;  /* PART_COUNTERS is 64 bits for each follower */
            bool omits_kernel_frames, omits_user_frames; /* even the sampled one */
            bool is_in_tick;     /* its chain begins in the timer's interrupt */
            bool was_not_caught; /* a wait without a stack, or with only pc and sp */
        } sample;
        struct {
            uint64_t start, size, file_offset, inode;
            struct build_id build_id;
            uint32_t generation;  /* of the inode, or 0 */
            uint32_t protection;  /* PROT_*, or 0 */
            bool is_of_this_boot; /* in a file that the running kernel wrote */
        } map;                    /* one that is not executable is RECORD_IGNORED */
        struct {
            uint64_t start;
            uint32_t size;
            bool is_bpf, is_removed;
        } ksymbol;
        struct {
            bool is_exec;
        } comm;
        struct {
            int32_t parent_pid, parent_tid;
            bool is_existing; /* perf describes a process that was already running */
        } fork;
        struct {
            bool is_out, is_preempted;
        } context_switch;
        struct {
            uint64_t count;
        } lost;
        struct {
            const char *kind; /* a constant */
            uint64_t end_ns;
        } note;
        struct {
            uint64_t start_ns;
        } span;
    };
    struct span parts[PART_COUNT]; /* borrowed from the source */
    struct lease *lease; /* NULL, or what holds the bytes of PART_STACK, wherever they are by now */
};

static inline const char *record_text(const struct record *record)
{
    return span_string(record->parts[PART_TEXT], 0);
}

/** The addresses of a sample's chain in the kernel, and those in user space. */
struct record_chain {
    struct span kernel, user;
};

struct record_chain record_split_chain(const struct record *sample);
/** Whether the kernel found no user stack to go with its own, as within exec and exit. */
bool record_lacks_user_stack(const struct record *sample);

/** An address within the call that an @p entry of a chain returns to. */
static inline uint64_t record_call_address(const struct record *sample, uint64_t entry)
{
    return entry - !sample->sample.callers_are_adjusted;
}

/** The event id in a raw record, header included, or 0. All events put it where @p attr does. */
uint64_t record_event_id(const struct perf_event_attr *attr, struct span raw);
/** Decode a raw record of the event @p attr. False if it is too short for its fields. */
bool record_parse(const struct perf_event_attr *attr, struct span raw, struct record *out);
