#include "profile/input_properties.h"

#include "base/clock.h"
#include "base/text.h"

/* A recorder reads the two clocks one after the other, and the time of day may be adjusted. */
#define BOOT_TOLERANCE_NS NS_PER_SECOND

struct input_clock {
    string_id host, clock;
    uint64_t start_ns, end_ns, start_wall_ns; /* each 0 if it is unknown */
    int64_t zero_wall_ns;                     /* the Unix time at which the clock showed 0 */
};

void input_properties_take(struct profile *profile, struct input_properties *out)
{
    for (size_t id = 1; id < profile->properties.count; id++)
        vector_push(&out->rows, profile->properties.items[id]);
    row_set_free(&profile->properties);
    memset(&profile->properties, 0, sizeof profile->properties);
    (void)row_set_intern(&profile->properties, (struct property){0});
}

static string_id value_of(const struct input_properties *input, string_id key)
{
    for (size_t i = input->rows.count; i > 0; i--)
        if (input->rows.items[i - 1].key == key)
            return input->rows.items[i - 1].value;
    return 0;
}

static uint64_t number_of(struct profile *profile, const struct input_properties *input,
                          const char *key)
{
    string_id value = value_of(input, profile_intern(profile, key));
    uint64_t number;
    return text_to_uint(profile_text(profile, value), &number) ? number : 0;
}

static struct input_clock clock_of(struct profile *profile, const struct input_properties *input)
{
    struct input_clock clock = {0};
    clock.host = value_of(input, profile_intern(profile, "host"));
    clock.clock = value_of(input, profile_intern(profile, "clock"));
    clock.start_ns = number_of(profile, input, "start_ns");
    clock.end_ns = number_of(profile, input, "end_ns");
    clock.start_wall_ns = clock.start_ns ? number_of(profile, input, "start_wall_ns") : 0;
    clock.zero_wall_ns = (int64_t)(clock.start_wall_ns - clock.start_ns);
    return clock;
}

static bool is_same_clock(const struct input_clock *a, const struct input_clock *b)
{
    uint64_t apart_ns = (uint64_t)a->zero_wall_ns - (uint64_t)b->zero_wall_ns;
    return a->host == b->host && a->clock == b->clock &&
           MIN(apart_ns, -apart_ns) < BOOT_TOLERANCE_NS;
}

/* Returns the clock to which the shifts lead, or NULL if no input ties its own to the time of day.
 */
static const struct input_clock *find_shifts(struct input_properties *inputs,
                                             struct input_clock *clocks, size_t count)
{
    const struct input_clock *oldest = NULL;
    for (struct input_clock *own = clocks; own < clocks + count; own++) {
        if (!own->start_wall_ns)
            continue;
        const struct input_clock *same = clocks;
        while (!same->start_wall_ns || !is_same_clock(same, own))
            same++;
        own->zero_wall_ns = same->zero_wall_ns;
        if (!oldest || own->zero_wall_ns < oldest->zero_wall_ns)
            oldest = own;
    }
    for (size_t i = 0; oldest && i < count; i++)
        if (clocks[i].start_wall_ns)
            inputs[i].shift_ns = (uint64_t)clocks[i].zero_wall_ns - (uint64_t)oldest->zero_wall_ns;
    return oldest;
}

static void join_clocks(struct profile *profile, struct input_properties *inputs, size_t count)
{
    OWNED_MEMORY struct input_clock *clocks = memory_new(count, sizeof *clocks);
    for (size_t i = 0; i < count; i++)
        clocks[i] = clock_of(profile, &inputs[i]);
    const struct input_clock *shared = find_shifts(inputs, clocks, count);
    if (!shared)
        return;
    struct input_clock all = {.start_ns = UINT64_MAX};
    bool have_ended = true;
    for (size_t i = 0; i < count; i++) {
        if (!clocks[i].start_wall_ns)
            return;
        if (clocks[i].start_ns + inputs[i].shift_ns < all.start_ns) {
            all.start_ns = clocks[i].start_ns + inputs[i].shift_ns;
            all.start_wall_ns = clocks[i].start_wall_ns;
        }
        all.end_ns = MAX(all.end_ns, clocks[i].end_ns + inputs[i].shift_ns);
        have_ended &= clocks[i].end_ns != 0;
    }
    profile_set_property(profile, "clock", profile_text(profile, shared->clock));
    profile_set_number(profile, "start_ns", all.start_ns);
    profile_set_number(profile, "start_wall_ns", all.start_wall_ns);
    if (have_ended)
        profile_set_number(profile, "end_ns", all.end_ns);
}

static bool is_about_clock(const char *key)
{
    return strcmp(key, "clock") == 0 || strcmp(key, "start_ns") == 0 ||
           strcmp(key, "start_wall_ns") == 0 || strcmp(key, "end_ns") == 0;
}

void input_properties_join(struct profile *profile, struct input_properties *inputs, size_t count)
{
    OWNED_VECTOR VECTOR(string_id) keys = {0};
    SCOPED(map) struct map is_listed = {0};
    for (size_t i = 0; i < count; i++) {
        vector_each (row, &inputs[i].rows) {
            if (!row->value || is_about_clock(profile_text(profile, row->key)))
                continue;
            (void)row_set_intern(&profile->properties, *row);
            if (!map_get(&is_listed, row->key))
                vector_push(&keys, row->key);
            map_set(&is_listed, row->key, true);
        }
    }
    vector_each (key, &keys) {
        size_t agreeing = 1;
        while (agreeing < count && value_of(&inputs[agreeing], *key) == value_of(inputs, *key))
            agreeing++;
        if (agreeing == count)
            continue;
        (void)row_set_intern(&profile->properties, (struct property){.key = *key});
        if (text_starts_with(profile_text(profile, *key), "shard_"))
            profile_add_note(profile, "shard",
                             "the inputs have stacks for different shards of the processes");
    }
    join_clocks(profile, inputs, count);
}
