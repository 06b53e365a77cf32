#include "profile/profile.h"

#include "base/text.h"

#include <inttypes.h>

#define COUNTED(noun, rest) noun " " rest, noun "s " rest

static const struct {
    const char *name, *of_one, *of_many;
} causes[LOSS_CAUSE_COUNT] = {
    [LOSS_RING] = {"ring", COUNTED("sample", "lost: a ring was full")},
    [LOSS_QUEUE] = {"queue", COUNTED("sample", "lost: unwinding fell behind")},
    [LOSS_HARDWARE] = {"hardware", COUNTED("sample", "lost: dropped by the PMU or the kernel")},
    [LOSS_TRACKING] = {"tracking",
                       COUNTED("record", "of mappings and processes lost: some stacks are cut")},
    [LOSS_THROTTLE] = {"throttle", COUNTED("pause", "by the kernel, as sampling cost too much")},
    [LOSS_UNKNOWN_RECORD] = {"unknown_record", COUNTED("record", "of unknown types skipped")},
};

void profile_init(struct profile *profile)
{
    *profile = (struct profile){0};
    (void)row_set_intern(&profile->events, (struct event){0});
    (void)row_set_intern(&profile->modules, (struct module){0});
    (void)row_set_intern(&profile->functions, (struct function){0});
    (void)row_set_intern(&profile->frames, (struct frame){0});
    vector_push(&profile->stacks, (struct stack){0});
    (void)row_set_intern(&profile->threads, (struct thread){0});
    (void)row_set_intern(&profile->notes, (struct note){0});
    (void)row_set_intern(&profile->properties, (struct property){0});
}

void profile_deinit(struct profile *profile)
{
    strings_deinit(&profile->strings);
    row_set_free(&profile->events);
    row_set_free(&profile->modules);
    row_set_free(&profile->functions);
    row_set_free(&profile->frames);
    vector_free(&profile->stacks);
    map_deinit(&profile->stack_branches);
    row_set_free(&profile->threads);
    row_set_free(&profile->notes);
    row_set_free(&profile->properties);
    vector_free(&profile->spans);
    vector_free(&profile->heap_levels.points);
    vector_free(&profile->attachments);
    arena_deinit(&profile->attached_bytes);
    free(profile->damage);
}

void profile_restart(struct profile *profile)
{
    SCOPED(profile) struct profile old = *profile;
    profile_init(profile);
    memcpy(profile->losses, old.losses, sizeof old.losses);
    vector_each (event, &old.events) {
        event->name = profile_intern(profile, profile_text(&old, event->name));
        (void)row_set_intern(&profile->events, *event);
    }
    vector_each (property, &old.properties)
        profile_set_property(profile, profile_text(&old, property->key),
                             profile_text(&old, property->value));
}

string_id profile_intern(struct profile *profile, const char *text)
{
    return strings_intern(&profile->strings, text);
}

void profile_set_property(struct profile *profile, const char *key, const char *value)
{
    struct property property = {.key = profile_intern(profile, key),
                                .value = profile_intern(profile, value)};
    (void)row_set_intern(&profile->properties, property);
}

const char *profile_property(const struct profile *profile, const char *key)
{
    for (size_t id = profile->properties.count - 1; id > 0; id--) {
        const struct property *property = &profile->properties.items[id];
        if (strcmp(profile_text(profile, property->key), key) == 0)
            return property->value ? profile_text(profile, property->value) : NULL;
    }
    return NULL;
}

void profile_set_number(struct profile *profile, const char *key, uint64_t number)
{
    OWNED_MEMORY char *text = string_format("%" PRIu64, number);
    profile_set_property(profile, key, text);
}

uint64_t profile_number(const struct profile *profile, const char *key, uint64_t otherwise)
{
    const char *text = profile_property(profile, key);
    uint64_t number;
    return text && text_to_uint(text, &number) ? number : otherwise;
}

void profile_add_note(struct profile *profile, const char *kind, const char *text)
{
    struct note note = {.kind = profile_intern(profile, kind), .cpu = -1};
    note.text = profile_intern(profile, text);
    (void)row_set_intern(&profile->notes, note);
}

void profile_intern_events(struct profile *profile, const struct event *events, size_t count,
                           event_id *ids)
{
    for (size_t at = 0; at < count;) {
        size_t size = 1;
        while (at + size < count && (events[at + size].flags & EVENT_FOLLOWER))
            size++;
        uint64_t group = size > 1 ? row_hash(&events[at], size * sizeof *events) : 0;
        for (; size; size--, at++) {
            struct event event = events[at];
            event.group = group;
            ids[at] = row_set_intern(&profile->events, event);
        }
    }
}

const struct event *profile_follower(const struct profile *profile, event_id leader, size_t index)
{
    size_t id = leader + 1 + index;
    bool is_one = index < SAMPLE_MAX_COUNTERS && id < profile->events.count &&
                  (profile->events.items[id].flags & EVENT_FOLLOWER);
    return is_one ? &profile->events.items[id] : NULL;
}

void profile_attach(struct profile *profile, module_id module, struct span bytes)
{
    if (!bytes.size || profile_attachment(profile, module).size)
        return;
    bytes.bytes = arena_copy(&profile->attached_bytes, bytes.bytes, bytes.size);
    vector_push(&profile->attachments, (struct attachment){.module = module, .bytes = bytes});
}

struct span profile_attachment(const struct profile *profile, module_id module)
{
    vector_each (attachment, &profile->attachments)
        if (attachment->module == module)
            return attachment->bytes;
    return (struct span){0};
}

void profile_add_loss(struct profile *profile, const struct sink *sink, const struct loss *loss)
{
    profile->losses[loss->cause] += loss->count;
    if (sink->loss)
        sink->loss(sink->context, loss);
}

uint64_t profile_lost_samples(const struct profile *profile)
{
    return profile->losses[LOSS_RING] + profile->losses[LOSS_QUEUE] +
           profile->losses[LOSS_HARDWARE];
}

const char *loss_name(enum loss_cause cause)
{
    return causes[cause].name;
}

const char *loss_explanation(enum loss_cause cause, uint64_t count)
{
    return count == 1 ? causes[cause].of_one : causes[cause].of_many;
}
