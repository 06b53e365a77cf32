/*
 * The model that the recorder and all readers share. A profile holds what is distinct: names,
 * frames, stacks and threads. Samples are not kept: they flow to a sink, and refer to it by id.
 * Row 0 of each interned table is zero, and means "none".
 */
#pragma once

#include "base/map.h"
#include "base/row_set.h"
#include "base/strings.h"
#include "binary/binary.h"
#include "profile/heap_levels.h"
#include "profile/unit.h"
#include "unwind/stop.h"

typedef uint32_t event_id, module_id, function_id, frame_id, stack_id, thread_id;

/* Recordings and a fleet's tables store these values. Ask event_unit() for the unit. */
enum event_flag {
    EVENT_COUNTS_TIME = 1, /* periods are nanoseconds */
    EVENT_OFF_CPU = 2,     /* a period is time for which the thread was not running */
    EVENT_NO_USER = 4,
    EVENT_NO_KERNEL = 8,
    /* Never sampled: read with each sample of the last event that is not one. */
    EVENT_FOLLOWER = 16,
    EVENT_STAMPED_AT_START = 32, /* a sample's time is the start of its period, and not the end */
    EVENT_COUNTS_BYTES = 64,
    EVENT_UNNAMED = 128,   /* its source does not say what was counted, so its name tells nothing */
    EVENT_PREEMPTED = 256, /* with EVENT_OFF_CPU: the thread was runnable all that time */
    EVENT_HEAP = 512,      /* see heap_events.h */
};

struct event {
    uint64_t config, config1, config2; /* as in perf_event_attr, with `type` */
    uint64_t frequency, period;        /* one of them is 0 */
    uint64_t group;                    /* see profile_intern_events(); it is not stored */
    string_id name;
    uint32_t type, flags;
    uint32_t position; /* among the events of its source, which may have equal ones */
};

static inline enum unit event_unit(const struct event *event)
{
    if (event->flags & EVENT_COUNTS_TIME)
        return UNIT_NANOSECONDS;
    return event->flags & EVENT_COUNTS_BYTES ? UNIT_BYTES : UNIT_COUNT;
}

enum module_flag { MODULE_FILE_OFFSETS = 1 /* its file was not at hand to give ELF addresses */ };

/* This plus an enum runtime_id is the kind of a script, a package or the like. */
enum { MODULE_KIND_MANAGED = 16 };

struct module {
    uint64_t code_hash;  /* where there is no build id */
    uint64_t text_start; /* a kernel's addresses are those at run time, where its _text was here */
    string_id path, build_id; /* the latter in hexadecimal */
    uint32_t kind;            /* enum binary_kind, or a managed one */
    uint32_t problem;         /* enum binary_problem */
    uint32_t machine;         /* EM_*, or 0 */
    uint32_t flags;
};

/** The enum runtime_id of a managed module; otherwise 0. */
static inline uint32_t module_runtime(const struct module *module)
{
    return module->kind > MODULE_KIND_MANAGED ? module->kind - MODULE_KIND_MANAGED : 0;
}

/** Without a symbol, `start` comes from the unwind tables, or is 0. */
struct function {
    uint64_t start; /* in the module's own addresses */
    module_id module;
    string_id symbol; /* mangled */
    /* What tells it from others of its name, as in struct symbol_origin. */
    string_id file;
    uint32_t ordinal, siblings, namesakes;
    /* "FILE:LINE" in generated and managed code, where no file tells it later. A row each. */
    string_id position;
    uint32_t first_line; /* of a managed function, or 0 */
};

/* Recordings store these values. */
enum frame_flag {
    FRAME_INLINED = 1,     /* a runtime compiled it into its caller */
    FRAME_INTERPRETER = 2, /* native code that runs managed frames, which stand in its place */
    FRAME_INEXACT = 4,     /* it was read after the sample, so it is right only in aggregate */
    FRAME_BEYOND_CUT = 8,  /* a runtime knew of it, although the walk ended before it */
};

struct frame {
    uint64_t offset; /* from the start of the function */
    function_id function;
    uint16_t is_call; /* the address is a return address less one: within the call instruction */
    uint16_t flags;
};

enum frame_kind {
    FRAME_NATIVE,
    FRAME_KERNEL,
    FRAME_RUNTIME, /* a language's runtime made the code, or interprets it */
};

/** A stack is a node in a prefix tree. A caller's id is below its callees'. */
struct stack {
    stack_id caller;
    frame_id frame;
};
_Static_assert(sizeof(struct stack) == 8, "sets the memory of a profile");

/** A thread under one name. A pid or tid of -1 is unknown. */
struct thread {
    int32_t pid, tid;
    string_id comm, process_name;
};

enum { SAMPLE_MAX_COUNTERS = 8, SAMPLE_MAX_FIELDS = 64 };

/** A value that only some samples have. */
struct sample_field {
    uint64_t value; /* of text, a string_id; of a stack, a stack_id */
    string_id name; /* 0 for a counter: how much a follower grew since the last sample */
    union {
        uint32_t unit;     /* enum unit, of a field with a name */
        uint32_t follower; /* of a counter: its index, for profile_follower(), which has its unit */
    };
};

struct sample {
    uint64_t time_ns, period; /* the latter in its event's unit */
    event_id event;
    thread_id thread;
    stack_id stack;
    int32_t cpu;   /* -1 if unknown */
    uint32_t stop; /* enum stop */
    uint32_t field_count;
    uint64_t repeats; /* how many more samples it stands for, in a source that has added them up */
    const struct sample_field *fields; /* lent for the call to the sink */
};

static inline uint64_t sample_count(const struct sample *sample)
{
    return sample->repeats + 1;
}

/** A counter that did not grow needs no field. */
static inline uint64_t sample_counter(const struct sample *sample, uint32_t follower)
{
    for (size_t i = 0; i < sample->field_count; i++)
        if (!sample->fields[i].name && sample->fields[i].follower == follower)
            return sample->fields[i].value;
    return 0;
}

/** Write a field for each of @p counters that is not 0, and return how many those are. */
static inline uint32_t fields_from_counters(const uint64_t counters[SAMPLE_MAX_COUNTERS],
                                            struct sample_field out[SAMPLE_MAX_COUNTERS])
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < SAMPLE_MAX_COUNTERS; i++)
        if (counters[i])
            out[count++] = (struct sample_field){.value = counters[i], .follower = i};
    return count;
}

/* Recordings store these values: add at the end. */
enum change_kind {
    CHANGE_MAP,
    CHANGE_FORK,
    CHANGE_EXEC,
    CHANGE_EXIT,
    CHANGE_RUN,   /* a run of the command begins; a sink has had all samples of the run before */
    CHANGE_TITLE, /* a process has rewritten its command line */
};

/** Something that happened to a process. */
struct change {
    uint64_t time_ns;
    uint32_t kind;
    int32_t pid, parent_pid;
    module_id module;
    uint64_t start, size, file_offset;
    uint64_t address;  /* of `start`, in the module's own addresses */
    string_id cmdline; /* words with spaces between them, where they are known */
};

/* Recordings store these values: add at the end. */
enum loss_cause {
    LOSS_RING,     /* samples: the kernel's ring was full */
    LOSS_QUEUE,    /* samples: unwinding fell behind */
    LOSS_HARDWARE, /* samples: the PMU or the kernel dropped them before the ring */
    LOSS_TRACKING, /* records of mappings and processes */
    LOSS_THROTTLE, /* times that the kernel paused sampling */
    LOSS_UNKNOWN_RECORD,
    LOSS_CAUSE_COUNT
};

struct loss {
    uint64_t time_ns, count;
    uint32_t cause;
    int32_t cpu;
};

/** Something that a reader should know, such as a gap in coverage. Readers show `text`. */
struct note {
    uint64_t time_ns, end_ns; /* 0 where they do not apply */
    string_id kind, text;
    int32_t cpu;
    uint32_t unused;
};

/** A named stretch of one thread's time, such as a call. A pid of -1 is unknown. */
struct time_span {
    uint64_t start_ns, duration_ns;
    int32_t pid, tid;
    string_id name;
};

/** docs/format.md lists the keys. */
struct property {
    string_id key, value;
};

/** The image of a module that exists in no file: the vDSO. */
struct attachment {
    module_id module;
    struct span bytes;
};

/** Any function may be NULL. A recording gives samples in time order, after their changes. */
struct sink {
    void *context;
    void (*sample)(void *context, const struct sample *sample);
    void (*change)(void *context, const struct change *change);
    void (*loss)(void *context, const struct loss *loss);
    bool needs_one_clock; /* it compares times, which several inputs may take from several clocks */
    bool needs_frees;     /* it gets a sample of HEAP_FREE for each, with the allocation's stack */
    bool needs_spans;     /* its owner looks at the profile's, once all is read */
    bool needs_all_frames; /* it labels frames as they come, and a later one may be a namesake */
};

struct profile {
    struct strings strings;
    ROW_SET(struct event) events;
    ROW_SET(struct module) modules;
    ROW_SET(struct function) functions;
    ROW_SET(struct frame) frames;
    VECTOR(struct stack) stacks;
    struct map stack_branches; /* see profile_intern_stack() */
    ROW_SET(struct thread) threads;
    ROW_SET(struct note) notes;
    ROW_SET(struct property) properties;
    VECTOR(struct time_span) spans; /* a recording's are read only if `wants_spans` */
    bool wants_spans;
    bool wants_branches;            /* a perf.data's, as fields: see branches.h */
    struct heap_levels heap_levels; /* worked out by its reader, and not stored */
    VECTOR(struct attachment) attachments;
    struct arena attached_bytes;

    frame_id first_imported, end_imported; /* these were just named from the files at hand */
    bool has_symfs;                        /* its reader was given one, so that is no advice */

    uint64_t losses[LOSS_CAUSE_COUNT];
    bool interrupted; /* its writer did not finish */
    char *damage;     /* why reading stopped early, with the file and the offset; or NULL */
};

void profile_init(struct profile *profile);
void profile_deinit(struct profile *profile);
/** Begin a segment: forget all but the events, the properties and the losses. Event ids hold. */
void profile_restart(struct profile *profile);

string_id profile_intern(struct profile *profile, const char *text);
/** A later value replaces an earlier one. */
void profile_set_property(struct profile *profile, const char *key, const char *value);
/** NULL if it is not set or is empty, as it is where several inputs differ in it. */
const char *profile_property(const struct profile *profile, const char *key);
void profile_set_number(struct profile *profile, const char *key, uint64_t number);
/** A property that is a number, or @p otherwise. */
uint64_t profile_number(const struct profile *profile, const char *key, uint64_t otherwise);
/** A note that belongs to no time or CPU. Equal ones are kept once. */
void profile_add_note(struct profile *profile, const char *kind, const char *text);
/**
 * Write the id of each of @p events to @p ids. Followers are found by their place behind their
 * leader, so two groups share their rows only if all of their members are equal.
 */
void profile_intern_events(struct profile *profile, const struct event *events, size_t count,
                           event_id *ids);
/** The event of counter @p index in the samples of @p leader; NULL beyond the last. */
const struct event *profile_follower(const struct profile *profile, event_id leader, size_t index);
void profile_attach(struct profile *profile, module_id module, struct span bytes);
/** Empty if there is none. */
struct span profile_attachment(const struct profile *profile, module_id module);
/** Count a loss, and pass it on. */
void profile_add_loss(struct profile *profile, const struct sink *sink, const struct loss *loss);
uint64_t profile_lost_samples(const struct profile *profile);

/** As JSON spells it. */
const char *loss_name(enum loss_cause cause);
/** What was lost, and why: it follows the count. */
const char *loss_explanation(enum loss_cause cause, uint64_t count);

/**
 * Most nodes are added right after their caller, and are found there. Only the others, about one
 * for each distinct stack, need the hash map and its cache miss.
 */
static inline stack_id profile_intern_stack(struct profile *profile, struct stack node)
{
    stack_id next = node.caller + 1;
    if (next < profile->stacks.count) {
        struct stack there = profile->stacks.items[next];
        if (there.caller == node.caller && there.frame == node.frame)
            return next;
        uint64_t key = map_key(node.caller, node.frame);
        stack_id known = map_get(&profile->stack_branches, key);
        if (known)
            return known;
        map_set(&profile->stack_branches, key, profile->stacks.count);
    }
    vector_push(&profile->stacks, node);
    return profile->stacks.count - 1;
}

static inline const char *profile_text(const struct profile *profile, string_id id)
{
    return strings_get(&profile->strings, id);
}

static inline const struct function *profile_function(const struct profile *profile, frame_id frame)
{
    return &profile->functions.items[profile->frames.items[frame].function];
}

static inline const struct module *profile_module(const struct profile *profile, frame_id frame)
{
    return &profile->modules.items[profile_function(profile, frame)->module];
}

static inline enum frame_kind profile_frame_kind(const struct profile *profile, frame_id frame)
{
    const struct module *module = profile_module(profile, frame);
    if (module->kind == BINARY_KERNEL)
        return FRAME_KERNEL;
    return module->kind == BINARY_ANONYMOUS || module_runtime(module) ? FRAME_RUNTIME
                                                                      : FRAME_NATIVE;
}

/** Whether its code was made at run time: a JIT may keep that in a file too. */
static inline bool module_is_generated(const struct module *module)
{
    return module->kind == BINARY_ANONYMOUS || module->problem == BINARY_NOT_ELF;
}

/** In the module's own addresses. */
static inline uint64_t profile_address(const struct profile *profile, frame_id frame)
{
    return profile_function(profile, frame)->start + profile->frames.items[frame].offset;
}
