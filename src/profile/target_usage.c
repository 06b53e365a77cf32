#include "profile/target_usage.h"

#include "base/text.h"

#include <inttypes.h>
#include <stddef.h>

/* One property has all the numbers, so that those of several inputs stay apart and add up. */
#define USAGE_PROPERTY "usage"
#define WHY_EMPTY_PROPERTY "why_empty"
#define AT(field) offsetof(struct target_usage, field)
#define HIDDEN(kind, name) [kind] = {.key = (name), .offset = AT(hidden_ns[kind])}

static const struct {
    const char *key;
    size_t offset;
} fields[] = {
    HIDDEN(HIDDEN_KERNEL, "kernel_time"),      HIDDEN(HIDDEN_USER, "user_time"),
    HIDDEN(HIDDEN_CHILDREN, "children"),       HIDDEN(HIDDEN_UNSAMPLED, "unsampled_time"),
    HIDDEN(HIDDEN_BLOCKED, "blocked_time"),    {.key = "wall", .offset = AT(wall_ns)},
    {.key = "cpu", .offset = AT(cpu_ns)},      {.key = "missing", .offset = AT(missing_ns)},
    {.key = "samples", .offset = AT(samples)},
};

const char *hidden_time_name(enum hidden_time kind)
{
    return fields[kind].key;
}

void target_usage_store(struct profile *profile, const struct target_usage *usage)
{
    SCOPED(buffer) struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        buffer_put_format(&text, "%s%s=%" PRIu64, i ? "&" : "", fields[i].key,
                          *(const uint64_t *)((const char *)usage + fields[i].offset));
    profile_set_property(profile, USAGE_PROPERTY, buffer_text(&text));
}

static void add_usage(struct target_usage *sum, const char *text)
{
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        const char *key = strsep(&value, "=");
        uint64_t number;
        for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
            if (value && strcmp(key, fields[i].key) == 0 && text_to_uint(value, &number))
                *(uint64_t *)((char *)sum + fields[i].offset) += number;
    }
}

struct target_usage target_usage_load(const struct profile *profile)
{
    struct target_usage sum = {0};
    vector_each (property, &profile->properties)
        if (strcmp(profile_text(profile, property->key), USAGE_PROPERTY) == 0)
            add_usage(&sum, profile_text(profile, property->value));
    return sum;
}

/* Where several inputs differ, any one's words are better than none. */
static const char *first_value(const struct profile *profile, const char *key)
{
    vector_each (property, &profile->properties)
        if (property->value && strcmp(profile_text(profile, property->key), key) == 0)
            return profile_text(profile, property->value);
    return NULL;
}

static char *remedy_key(enum hidden_time kind)
{
    return string_format("%s_remedy", hidden_time_name(kind));
}

void target_usage_store_remedy(struct profile *profile, enum hidden_time kind, const char *remedy)
{
    OWNED_MEMORY char *key = remedy_key(kind);
    profile_set_property(profile, key, remedy);
}

const char *target_usage_remedy(const struct profile *profile, enum hidden_time kind)
{
    OWNED_MEMORY char *key = remedy_key(kind);
    return first_value(profile, key);
}

void target_usage_store_why_empty(struct profile *profile, const char *reason)
{
    profile_set_property(profile, WHY_EMPTY_PROPERTY, reason);
}

const char *target_usage_why_empty(const struct profile *profile)
{
    return first_value(profile, WHY_EMPTY_PROPERTY);
}
