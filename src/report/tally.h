/* Samples added up by stack id, before any name is touched. Its memory follows the distinct stacks.
 */
#pragma once

#include "profile/heap_events.h"
#include "report/process_tree.h"

/** Shares go by `period`, as samples taken at a frequency differ in what they stand for. */
struct weight {
    uint64_t samples, period;
    /* Of heap samples alone. */
    uint64_t allocations;
    double variance; /* of the period, for having been sampled */
};

struct weight weight_of_sample(const struct profile *profile, const struct sample *sample);

/** It saturates, so that even in a damaged file no part outweighs its whole. */
static inline void weight_add(struct weight *sum, struct weight more)
{
    sum->samples += MIN(more.samples, UINT64_MAX - sum->samples);
    sum->period += MIN(more.period, UINT64_MAX - sum->period);
    sum->allocations += MIN(more.allocations, UINT64_MAX - sum->allocations);
    sum->variance += more.variance;
}

static inline double weight_percent(struct weight part, struct weight whole)
{
    if (whole.period)
        return 100.0 * part.period / whole.period;
    return whole.samples ? 100.0 * part.samples / whole.samples : 0;
}

/** Heavier first. */
static inline int weight_compare(struct weight a, struct weight b)
{
    return a.period != b.period ? COMPARE(b.period, a.period) : COMPARE(b.samples, a.samples);
}

struct tally_key {
    stack_id stack;
    uint32_t owner; /* a row of `owners` */
    event_id event;
    uint32_t stop;
};

enum { MAX_SPLIT_FIELDS = 4 };

/** Whose a sample is. What the tally is not split by is 0. */
struct owner {
    int32_t pid, tid;
    string_id comm, process_name, cmdline;
    uint32_t process;                  /* in the tally's tree */
    uint32_t fields[MAX_SPLIT_FIELDS]; /* rows of the tally's `field_values`, plus one */
};

enum tally_split {
    SPLIT_PID = 1,
    SPLIT_TID = 2,
    SPLIT_COMM = 4,
    SPLIT_PROCESS_NAME = 8,
    /* These two need the changes, which tally_sink() takes. */
    SPLIT_CMDLINE = 16,
    SPLIT_TREE_PROCESS = 32,
    SPLIT_FIELDS = 64,
};

/** Set the first two fields, and with SPLIT_FIELDS the third. Leave the rest zero. */
struct tally {
    const struct profile *profile;
    unsigned split;
    const char *const *field_names; /* MAX_SPLIT_FIELDS, or fewer and NULL */
    ROW_SET(struct sample_field) field_values;
    struct process_tree processes;
    ROW_SET(struct tally_key) keys;
    VECTOR(struct weight) weights; /* by key */
    ROW_SET(struct owner) owners;
};

/** Returns the index of its key. */
uint32_t tally_add(struct tally *tally, const struct sample *sample);
/** The value of split field number @p index, or NULL where the samples have none. */
const struct sample_field *tally_field(const struct tally *tally, const struct owner *owner,
                                       size_t index);
struct sink tally_sink(struct tally *tally);
void tally_deinit(struct tally *tally);

/** Events whose samples may be added up: one event, its twins on other PMUs, or chosen clocks. */
struct measure {
    char *name;
    VECTOR(event_id) events;
    struct weight total;
    enum unit unit;
    enum heap_event heap_kind;
    bool has_on_cpu, has_off_cpu; /* both, where clocks are joined */
    bool is_preempted;            /* it is nothing but preempted time */
    bool is_unnamed;              /* as EVENT_UNNAMED */
};

static inline bool measure_is_blocked_time(const struct measure *measure)
{
    return measure->has_off_cpu && !measure->has_on_cpu && !measure->is_preempted;
}

struct measures {
    struct measure *items;
    size_t count, capacity;
};

/** Those that have samples, in the order of the events. @p joins_time makes one of all that count
 * time. */
struct measures tally_measures(const struct tally *tally, bool joins_time);
/** Those of all events that take samples, even none, so that every part of a recording agrees. */
struct measures tally_all_measures(const struct tally *tally);
/** Whether they measure one thing. A name alone does not tell, as a config can give any. */
bool measure_equals(const struct measure *a, const struct measure *b);
bool measure_has(const struct measure *measure, event_id event);
void measures_deinit(struct measures *measures);
