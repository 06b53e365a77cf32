/*
 * The memory that every process of a command shares with the signal engine. Each message has a slot
 * of its own, so a writer that is stopped or killed holds up no other. Both ends come from one
 * build of Sonde.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SAMPLER_LIBRARY "libsonde-sampler.so"
/* The same, and in front of the allocator. */
#define HEAP_LIBRARY_STEM "libsonde-heap"
#define HEAP_LIBRARY HEAP_LIBRARY_STEM ".so"
/* FILTERS:INODE:PATH: the number of harmless seccomp filters, and the channel's file. */
#define SAMPLER_VARIABLE "SONDE_SAMPLER"
/* The same from the perf engine, for which only Python is sampled. */
#define PYTHON_SAMPLER_VARIABLE "SONDE_PYTHON_SAMPLER"
#define SAMPLER_MAGIC "sonde sampler " SONDE_VERSION

enum { SAMPLER_MAX_SLOTS = 8192, SAMPLER_PAYLOAD_BYTES = 65536, SAMPLER_MAX_REGISTERS = 33 };

enum { SAMPLER_MAX_STACK_BYTES = 1 << 20, SAMPLER_MAX_BUILD_ID = 32 };

enum { SAMPLER_PYTHON_BYTES = 60 << 10 };

/* In place of a parent: the process was running before the recorder. */
enum { SAMPLER_ATTACHED = -1 };

/* While a slot is being filled, its state is the writer's tid. */
enum { SLOT_FREE = 0, SLOT_READY = -1 };

enum sampler_message_kind {
    SAMPLER_STARTED,
    SAMPLER_SAMPLE,          /* the payload is the top of the stack */
    SAMPLER_OUTER_STACK,     /* the next part of the stack of the thread's coming sample */
    SAMPLER_MAPPINGS,        /* the first part of a list of struct sampler_mapping */
    SAMPLER_MORE_MAPPINGS,   /* a later part */
    SAMPLER_MAPPINGS_HIDDEN, /* they have changed, but the process cannot read its /proc */
    SAMPLER_STOPPED,         /* only beside perf events */
    /* The rest have a struct sampler_heap_change. The first three have a stack, as samples do. */
    SAMPLER_ALLOCATED,
    SAMPLER_MAPPED,
    SAMPLER_REMAPPED,
    SAMPLER_FREED,
    SAMPLER_UNMAPPED,
    SAMPLER_EXITING,
};

/* Why sampling was given up, of a thread or of a whole process. */
enum unsampled_cause {
    UNSAMPLED_NO_TIMER,
    UNSAMPLED_WAITS,
    UNSAMPLED_SECCOMP,
    UNSAMPLED_ALTSTACK,
    UNSAMPLED_SMALL_STACK,
    UNSAMPLED_IN_HANDLER,
    UNSAMPLED_FOREIGN,
    UNSAMPLED_SANITIZER, /* this and the next are of the heap alone */
    UNSAMPLED_OWN_MALLOC,
    UNSAMPLED_CAUSE_COUNT
};

struct sampler_heap_change {
    uint64_t address, size;         /* only a mapping has the former */
    uint64_t old_address, old_size; /* what was unmapped */
    uint32_t block;                 /* its number in its process */
    uint32_t horizon; /* a block with a later number is another thread's, in the old place */
};

struct sampler_message {
    uint32_t kind;
    uint32_t sequence; /* in the order of publishing; it wraps around */
    int32_t pid, tid, cpu;
    int32_t parent_pid; /* of a fork; 0 once it has called exec; or SAMPLER_ATTACHED */
    uint32_t payload_size, python_size;
    uint32_t outer_size;  /* how much of SAMPLER_OUTER_STACK has gone before, for this sample */
    uint64_t incarnation; /* differs after each fork and exec */
    uint64_t time_ns, period_ns, pc;
    uint64_t realtime_ns;  /* the one clock that no time namespace shifts */
    uint64_t signal_frame; /* the handler ran just below it */
    char comm[16];
    struct sampler_heap_change heap;
    uint64_t register_mask, registers[SAMPLER_MAX_REGISTERS]; /* as perf events give them */
    uint8_t payload[SAMPLER_PAYLOAD_BYTES];
    uint64_t python[SAMPLER_PYTHON_BYTES / 8]; /* of a sample: a struct python_chain */
};

/** Of code. Its path follows, with a NUL, and then padding to a multiple of 8 bytes. */
struct sampler_mapping {
    uint64_t start, end, file_offset, inode;
    uint64_t unloads; /* so far; without a build id, the same file may be new code after one */
    uint64_t build_id_size;
    uint8_t build_id[SAMPLER_MAX_BUILD_ID];
};

struct sampler_channel {
    char magic[32];
    uint64_t interval_ns, tick_ns; /* the former is 0 where CPU time is not sampled */
    uint64_t heap_interval;        /* in bytes, or 0 */
    uint32_t slot_count, stack_bytes;
    uint32_t max_stack_bytes; /* a deeper stack has only its top copied */
    int32_t clock;
    int32_t only_pid; /* where children are not to be sampled; or 0 */
    bool reads_python;
    bool is_beside_perf; /* which has the mappings, and knows threads by the ids of `namespaces` */
    uint64_t namespaces;
    uint32_t roster_key; /* where Sonde's own event sends the signals; or 0 */
    atomic_int is_closed, is_paused;
    atomic_uint sequence;
    atomic_uint lost_samples, unsampled[UNSAMPLED_CAUSE_COUNT];
    atomic_uint lost_frees;
    /* Futexes. The first is 1 while the engine sleeps, and the second grows as it works. */
    atomic_uint is_asleep, heartbeat;
    atomic_int has_waiters;  /* on the heartbeat */
    atomic_uint given_up_at; /* one more than the heartbeat at which a writer ceased to wait */
    atomic_uint reader_tid;  /* a robust futex, which the kernel marks when that thread ends */
    atomic_int states[SAMPLER_MAX_SLOTS];
    struct sampler_message slots[];
};

/* From linux/futex.h. */
enum { SAMPLER_FUTEX_WAIT, SAMPLER_FUTEX_WAKE };

/** Sleep while @p word has @p value, for less than a second. It is no point of cancellation. */
static inline void sampler_futex_wait(atomic_uint *word, unsigned value, long timeout_ns)
{
    syscall(SYS_futex, word, SAMPLER_FUTEX_WAIT, value, (long[]){0, timeout_ns});
}

static inline void sampler_futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, SAMPLER_FUTEX_WAKE, INT32_MAX);
}

/** Have the engine read the channel now. */
static inline void sampler_ring_doorbell(struct sampler_channel *channel)
{
    if (channel->is_asleep && atomic_exchange(&channel->is_asleep, 0))
        sampler_futex_wake(&channel->is_asleep);
}

/** Those that decide what a process takes for its id and for the time, as one number. */
static inline uint64_t sampler_own_namespaces(void)
{
    struct stat pid = {0}, time = {0};
    stat("/proc/self/ns/pid", &pid);
    stat("/proc/self/ns/time", &time);
    return (uint64_t)pid.st_ino << 32 | (uint32_t)time.st_ino;
}
