#include "profile/sample_buffer.h"

/* A sample is held as a mask of its words that differ from the last sample's, then those words,
 * then its fields. */
enum { SAMPLE_WORDS = offsetof(struct sample, fields) / sizeof(uint32_t) };
_Static_assert(SAMPLE_WORDS <= 62, "a mask and a tag share 64 bits");

enum tag { TAG_SAMPLE, TAG_CHANGE, TAG_LOSS, TAG_PROPERTIES };
enum { TAG_BITS = 2 };

static void hold_properties(struct sample_buffer *buffer)
{
    if (!buffer->profile || buffer->known_properties == buffer->profile->properties.count)
        return;
    buffer->known_properties = buffer->profile->properties.count;
    buffer_put_uleb(&buffer->bytes, buffer->known_properties << TAG_BITS | TAG_PROPERTIES);
}

static void hold_sample(void *context, const struct sample *sample)
{
    struct sample_buffer *buffer = context;
    hold_properties(buffer);
    uint32_t words[SAMPLE_WORDS], last[SAMPLE_WORDS];
    memcpy(words, sample, sizeof words);
    memcpy(last, &buffer->last, sizeof last);
    uint64_t mask = 0;
    for (size_t i = 0; i < SAMPLE_WORDS; i++)
        mask |= (uint64_t)(words[i] != last[i]) << i;
    buffer_put_uleb(&buffer->bytes, mask << TAG_BITS | TAG_SAMPLE);
    for (; mask; mask &= mask - 1)
        buffer_put_uleb(&buffer->bytes, words[__builtin_ctzll(mask)] ^ last[__builtin_ctzll(mask)]);
    for (size_t i = 0; i < sample->field_count; i++) {
        buffer_put_uleb(&buffer->bytes, sample->fields[i].value);
        buffer_put_uleb(&buffer->bytes, sample->fields[i].name);
        buffer_put_uleb(&buffer->bytes, sample->fields[i].unit);
    }
    buffer->last = *sample;
}

static void hold_change(void *context, const struct change *change)
{
    struct sample_buffer *buffer = context;
    hold_properties(buffer);
    buffer_put_uleb(&buffer->bytes, TAG_CHANGE);
    buffer_put(&buffer->bytes, change, sizeof *change);
}

static void hold_loss(void *context, const struct loss *loss)
{
    struct sample_buffer *buffer = context;
    buffer_put_uleb(&buffer->bytes, TAG_LOSS);
    buffer_put(&buffer->bytes, loss, sizeof *loss);
}

struct sink sample_buffer_sink(struct sample_buffer *buffer)
{
    return (struct sink){
        .context = buffer, .sample = hold_sample, .change = hold_change, .loss = hold_loss};
}

typedef VECTOR(struct sample_field) field_list;

static const struct sample_field *take_fields(struct cursor *cursor, size_t count,
                                              field_list *fields)
{
    vector_reserve(fields, count);
    for (size_t i = 0; i < count; i++) {
        fields->items[i].value = cursor_uleb(cursor);
        fields->items[i].name = cursor_uleb(cursor);
        fields->items[i].unit = cursor_uleb(cursor);
    }
    return fields->items;
}

void sample_buffer_drain(struct sample_buffer *buffer, const struct sink *sink)
{
    union {
        struct sample sample;
        uint32_t words[SAMPLE_WORDS];
    } last = {.sample = {0}};
    OWNED_VECTOR field_list fields = {0};
    struct profile *profile = buffer->profile;
    size_t all_properties = profile ? profile->properties.count : 0;
    for (struct cursor cursor = cursor_over(buffer_span(&buffer->bytes)); cursor.left;) {
        uint64_t head = cursor_uleb(&cursor);
        if (head == TAG_CHANGE) {
            struct change change;
            memcpy(&change, cursor_take(&cursor, sizeof change).bytes, sizeof change);
            if (sink->change)
                sink->change(sink->context, &change);
        } else if (head == TAG_LOSS) {
            struct loss loss;
            memcpy(&loss, cursor_take(&cursor, sizeof loss).bytes, sizeof loss);
            if (sink->loss)
                sink->loss(sink->context, &loss);
        } else if (profile && head % (1 << TAG_BITS) == TAG_PROPERTIES) {
            profile->properties.count = head >> TAG_BITS;
        } else {
            for (uint64_t mask = head >> TAG_BITS; mask; mask &= mask - 1)
                last.words[__builtin_ctzll(mask)] ^= cursor_uleb(&cursor);
            last.sample.fields = take_fields(&cursor, last.sample.field_count, &fields);
            if (sink->sample)
                sink->sample(sink->context, &last.sample);
        }
    }
    if (profile)
        profile->properties.count = all_properties;
    sample_buffer_deinit(buffer);
}

void sample_buffer_deinit(struct sample_buffer *buffer)
{
    buffer_deinit(&buffer->bytes);
    *buffer = (struct sample_buffer){0};
}
