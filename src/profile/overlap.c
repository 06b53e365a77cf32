#include "profile/overlap.h"

#include "base/clock.h"

/* A recorder reads the two clocks one after the other, and the time of day may be adjusted. */
#define BOOT_TOLERANCE_NS NS_PER_SECOND
/* Where one file ends and the next begins, the samples of different CPUs are not quite in order. */
#define EDGE_NS (10 * NS_PER_MS)
#define NO_TIMES ((struct time_range){.first_ns = UINT64_MAX})

enum { CPU_BITS = 4096 };

/* One run of a recorder. A file has several if they were joined with cat. */
struct overlap_recording {
    const char *host; /* or NULL */
    uint64_t clock, start_ns;
    uint64_t start_wall_ns; /* or 0 */
    uint32_t boot;          /* equal in recordings that have a process in common */
    struct time_range times;
    uint64_t cpus[CPU_BITS / 64];
};

static void range_join(struct time_range *range, struct time_range more)
{
    range->first_ns = MIN(range->first_ns, more.first_ns);
    range->last_ns = MAX(range->last_ns, more.last_ns);
}

static bool range_holds(struct time_range range, uint64_t time_ns)
{
    return time_ns >= range.first_ns && time_ns <= range.last_ns;
}

void overlap_begin_input(struct overlap *overlap)
{
    overlap->is_in_input = false;
    overlap->known_properties = 0;
}

static uint32_t range_of(struct overlap *overlap, struct overlap_key key)
{
    uint32_t id = row_set_intern(&overlap->keys, key);
    if (id == overlap->ranges.count)
        vector_push(&overlap->ranges, NO_TIMES);
    return id;
}

static struct overlap_key of_all_threads(struct overlap_key key)
{
    key.pid = key.tid = -1;
    return key;
}

/* This waits until another recording follows, as most inputs are read alone. */
static void sum_up_last(struct overlap *overlap)
{
    uint32_t last = overlap->recordings.count - 1;
    for (size_t id = overlap->first_key, end = overlap->keys.count; id < end; id++) {
        struct time_range own = overlap->ranges.items[id];
        if (overlap->keys.items[id].recording != last)
            continue;
        uint32_t all = range_of(overlap, of_all_threads(overlap->keys.items[id]));
        range_join(&overlap->ranges.items[all], own);
        range_join(&overlap->recordings.items[last]->times, own);
    }
    overlap->first_key = overlap->keys.count;
}

static void read_properties(struct overlap *overlap)
{
    const struct profile *profile = overlap->profile;
    overlap->known_properties = profile->properties.count;
    uint64_t start_ns = profile_number(profile, "start_ns", 0);
    struct overlap_recording *recording =
        overlap->is_in_input ? overlap->recordings.items[overlap->recordings.count - 1] : NULL;
    if (!recording || (recording->start_ns && recording->start_ns != start_ns)) {
        sum_up_last(overlap);
        recording = NEW(struct overlap_recording);
        vector_push(&overlap->recordings, recording);
        recording->boot = overlap->recordings.count;
        recording->times = NO_TIMES;
    }
    recording->host = profile_property(profile, "host");
    recording->clock = profile_number(profile, "clock", UINT64_MAX);
    recording->start_ns = start_ns;
    recording->start_wall_ns = profile_number(profile, "start_wall_ns", 0);
    overlap->is_in_input = true;
    overlap->rivals_hold = NO_TIMES;
}

static inline struct overlap_recording *current(struct overlap *overlap)
{
    if (UNLIKELY(overlap->known_properties != overlap->profile->properties.count))
        read_properties(overlap);
    return overlap->recordings.items[overlap->recordings.count - 1];
}

/* Addresses are random, so a process that has a library at the same one is the same process. */
void overlap_add_change(struct overlap *overlap, const struct change *change)
{
    if (change->kind != CHANGE_MAP || change->pid <= 0 || change->start == change->address)
        return;
    struct overlap_recording *recording = current(overlap);
    uint64_t key = hash_mix(change->start) + change->pid;
    uint32_t boot = map_get(&overlap->boots_by_mapping, key);
    if (!boot) {
        map_set(&overlap->boots_by_mapping, key, overlap->recordings.count);
    } else if (overlap->recordings.items[boot - 1]->boot < recording->boot) {
        recording->boot = overlap->recordings.items[boot - 1]->boot;
        overlap->rivals_hold = NO_TIMES;
    }
}

static bool is_same_boot(const struct overlap_recording *own, const struct overlap_recording *other,
                         uint64_t *shift_ns)
{
    *shift_ns = 0;
    if (own->host && other->host && strcmp(own->host, other->host) != 0)
        return false;
    /* perf says what time of day it was only if it was told which clock to use. */
    if (!own->host || !other->host || !own->start_wall_ns || !other->start_wall_ns)
        return own->boot == other->boot;
    uint64_t apart_ns =
        (own->start_wall_ns - own->start_ns) - (other->start_wall_ns - other->start_ns);
    if (own->clock == other->clock)
        return MIN(apart_ns, -apart_ns) < BOOT_TOLERANCE_NS || own->boot == other->boot;
    *shift_ns = apart_ns;
    return true;
}

static void find_rivals(struct overlap *overlap, uint64_t time_ns)
{
    const struct overlap_recording *own = current(overlap);
    overlap->rivals.count = 0;
    uint64_t before_ns = time_ns, after_ns = UINT64_MAX - time_ns;
    for (uint32_t id = 0; id + 1 < overlap->recordings.count; id++) {
        struct time_range times = overlap->recordings.items[id]->times;
        uint64_t shift_ns;
        if (!times.last_ns || !is_same_boot(own, overlap->recordings.items[id], &shift_ns))
            continue;
        uint64_t at_ns = time_ns + shift_ns;
        if (at_ns < times.first_ns) {
            after_ns = MIN(after_ns, times.first_ns - at_ns - 1);
        } else if (at_ns > times.last_ns) {
            before_ns = MIN(before_ns, at_ns - times.last_ns - 1);
        } else {
            after_ns = MIN(after_ns, times.last_ns - at_ns);
            vector_push(&overlap->rivals,
                        (struct overlap_rival){.recording = id, .shift_ns = shift_ns});
        }
    }
    overlap->rivals_hold =
        (struct time_range){.first_ns = time_ns - before_ns, .last_ns = time_ns + after_ns};
}

static struct overlap_key key_of(const struct overlap *overlap, uint32_t recording,
                                 const struct sample *sample)
{
    const struct thread *thread = &overlap->profile->threads.items[sample->thread];
    return (struct overlap_key){.recording = recording,
                                .event = overlap->profile->events.items[sample->event].name,
                                .pid = thread->pid,
                                .tid = thread->tid};
}

static bool has_cpu(const struct overlap_recording *recording, int32_t cpu)
{
    uint32_t bit = (uint32_t)cpu % CPU_BITS;
    return recording->cpus[bit / 64] >> bit % 64 & 1;
}

static bool is_covered(struct overlap *overlap, struct overlap_rival rival,
                       const struct sample *sample)
{
    const struct overlap_recording *other = overlap->recordings.items[rival.recording];
    if (sample->cpu >= 0 && !has_cpu(other, sample->cpu) && !has_cpu(other, -1))
        return false;
    struct overlap_key key = key_of(overlap, rival.recording, sample);
    uint32_t own_id = range_of(overlap, key), all_id = range_of(overlap, of_all_threads(key));
    struct time_range own = overlap->ranges.items[own_id], all = overlap->ranges.items[all_id];
    uint64_t time_ns = sample->time_ns + rival.shift_ns;
    if (range_holds(own, time_ns))
        return true;
    /* A thread that seldom runs was watched for longer than from its first sample to its last. */
    return own.last_ns && !(overlap->profile->events.items[sample->event].flags & EVENT_OFF_CPU) &&
           time_ns > all.first_ns + EDGE_NS && time_ns + EDGE_NS < all.last_ns;
}

__attribute__((noinline)) static bool is_covered_by_any(struct overlap *overlap,
                                                        const struct sample *sample)
{
    if (!range_holds(overlap->rivals_hold, sample->time_ns))
        find_rivals(overlap, sample->time_ns);
    vector_each (rival, &overlap->rivals)
        if (is_covered(overlap, *rival, sample))
            return true;
    return false;
}

static void remember(struct overlap *overlap, struct overlap_recording *recording,
                     const struct sample *sample)
{
    struct overlap_track *track = vector_at(&overlap->by_thread, sample->thread);
    uint32_t count = overlap->recordings.count;
    if (track->recording != count || track->event != sample->event)
        *track =
            (struct overlap_track){.recording = count,
                                   .event = sample->event,
                                   .range = range_of(overlap, key_of(overlap, count - 1, sample))};
    range_join(&overlap->ranges.items[track->range],
               (struct time_range){.first_ns = sample->time_ns, .last_ns = sample->time_ns});
    uint32_t bit = (uint32_t)sample->cpu % CPU_BITS;
    recording->cpus[bit / 64] |= UINT64_C(1) << bit % 64;
}

bool overlap_repeats_sample(struct overlap *overlap, const struct sample *sample)
{
    if (!sample->time_ns || !sample->thread ||
        overlap->profile->threads.items[sample->thread].tid < 0)
        return false;
    struct overlap_recording *recording = current(overlap);
    remember(overlap, recording, sample);
    return overlap->recordings.count > 1 && is_covered_by_any(overlap, sample);
}

/* Only a copy has a loss at the same nanosecond. */
bool overlap_repeats_loss(struct overlap *overlap, const struct loss *loss)
{
    if (!loss->time_ns)
        return false;
    const struct overlap_recording *recording = current(overlap);
    uint64_t key = row_hash(loss, sizeof *loss);
    uint32_t first = map_get(&overlap->recordings_by_loss, key);
    if (!first)
        map_set(&overlap->recordings_by_loss, key, overlap->recordings.count);
    return first && first != overlap->recordings.count &&
           is_same_boot(recording, overlap->recordings.items[first - 1], &(uint64_t){0});
}

void overlap_deinit(struct overlap *overlap)
{
    vector_each (recording, &overlap->recordings)
        free(*recording);
    vector_free(&overlap->recordings);
    row_set_free(&overlap->keys);
    vector_free(&overlap->ranges);
    vector_free(&overlap->by_thread);
    map_deinit(&overlap->boots_by_mapping);
    map_deinit(&overlap->recordings_by_loss);
    vector_free(&overlap->rivals);
}
