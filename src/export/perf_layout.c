#include "export/perf_layout.h"

#include "base/text.h"
#include "import/perf_types.h"

#include <limits.h>
#include <linux/perf_event.h>

/* perf refuses an attr that is larger than its own. */
enum { ATTR_SIZE = PERF_ATTR_SIZE_VER5, SECTION_SIZE = 16, MAX_TEXT = 1 << 16 };

size_t perf_record_begin(struct buffer *out, uint32_t type, uint16_t misc)
{
    buffer_put(out, &(struct perf_event_header){.type = type, .misc = misc},
               sizeof(struct perf_event_header));
    return out->count - sizeof(struct perf_event_header);
}

void perf_record_end(struct buffer *out, size_t start)
{
    uint16_t size = out->count - start;
    memcpy(out->items + start + offsetof(struct perf_event_header, size), &size, sizeof size);
}

void perf_put_text(struct buffer *out, const char *text, size_t max_bytes)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    size_t length = strnlen(clean, max_bytes - 1);
    while ((clean[length] & 0xc0) == 0x80)
        length--;
    buffer_put(out, clean, length);
    buffer_put_uint(out, 0, 8 - length % 8);
}

static void put_attr(const struct perf_layout *layout, event_id id, struct buffer *out)
{
    const struct event *event = &layout->profile->events.items[id];
    struct perf_event_attr attr = {
        .type = event->type,
        .size = ATTR_SIZE,
        .config = event->config,
        .config1 = event->config1,
        .config2 = event->config2,
        .sample_period = event->frequency ? event->frequency : MAX(event->period, 1),
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME | (layout->has_cpus ? PERF_SAMPLE_CPU : 0) |
                       PERF_SAMPLE_PERIOD | (layout->has_chains ? PERF_SAMPLE_CALLCHAIN : 0),
        .read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST,
        .exclude_user = (event->flags & EVENT_NO_USER) != 0,
        .exclude_kernel = (event->flags & EVENT_NO_KERNEL) != 0,
        .freq = event->frequency != 0,
        .sample_id_all = true,
        .comm_exec = true,
    };
    /* perf refuses a tracepoint without a description of its fields, and passes over a dummy. */
    if (attr.type == PERF_TYPE_TRACEPOINT ||
        (attr.type == PERF_TYPE_SOFTWARE && attr.config >= PERF_COUNT_SW_DUMMY))
        attr.type = PERF_TYPE_RAW;
    buffer_put(out, &attr, ATTR_SIZE);
}

static void put_string(struct buffer *out, const char *text)
{
    SCOPED(buffer) struct buffer padded = {0};
    perf_put_text(&padded, text, MAX_TEXT);
    buffer_put_uint(out, padded.count, 4);
    buffer_put(out, padded.items, padded.count);
}

static void put_build_ids(const struct profile *profile, struct buffer *out)
{
    vector_each (module, &profile->modules) {
        struct build_id id = build_id_parse(profile_text(profile, module->build_id));
        if (!id.size)
            continue;
        size_t start = perf_record_begin(
            out, 0,
            PERF_BUILD_ID_HAS_SIZE |
                (module->kind == BINARY_KERNEL ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER));
        buffer_put_uint(out, -1, 4);
        buffer_put(out, id.bytes, PERF_BUILD_ID_SIZE);
        buffer_put_uint(out, MIN(id.size, PERF_BUILD_ID_SIZE), 4);
        perf_put_text(out, profile_text(profile, module->path), PATH_MAX);
        perf_record_end(out, start);
    }
}

/* A perf.data has only a name to mark time off the CPU, so no other event may have such a one. */
static char *event_name(const struct profile *profile, const struct event *event)
{
    if (event->flags & EVENT_OFF_CPU)
        return string_copy(event->flags & EVENT_PREEMPTED ? PERF_PREEMPTED_NAME
                                                          : PERF_OFF_CPU_NAME);
    const char *name = profile_text(profile, event->name);
    return string_format("%s%s",
                         strcmp(name, PERF_OFF_CPU_NAME) == 0 ||
                                 strcmp(name, PERF_PREEMPTED_NAME) == 0 ||
                                 strcmp(name, "offcpu-time") == 0
                             ? "event_"
                             : "",
                         name);
}

static void put_event_names(const struct perf_layout *layout, struct buffer *out)
{
    buffer_put_uint(out, layout->events.count, 4);
    buffer_put_uint(out, ATTR_SIZE, 4);
    vector_each (id, &layout->events) {
        OWNED_MEMORY char *name = event_name(layout->profile, &layout->profile->events.items[*id]);
        put_attr(layout, *id, out);
        buffer_put_uint(out, 1, 4);
        put_string(out, name);
        buffer_put_uint(out, *id + 1, 8);
    }
}

/* Nothing for a feature that the file does not have. */
static void put_feature(const struct perf_layout *layout, unsigned feature, struct buffer *out)
{
    static const char *const keys[] = {
        [FEATURE_HOSTNAME] = "host", [FEATURE_OSRELEASE] = "kernel", [FEATURE_ARCH] = "arch"};
    const struct profile *profile = layout->profile;
    const char *text = feature < ARRAY_COUNT(keys) && keys[feature]
                           ? profile_property(profile, keys[feature])
                           : NULL;
    if (feature == FEATURE_CMDLINE && layout->command) {
        text = layout->command;
        /* Readers take the first word for the recorder. */
        buffer_put_uint(out, 2, 4);
        put_string(out, "sonde");
    }
    if (text) {
        put_string(out, text);
    } else if (feature == FEATURE_BUILD_ID) {
        put_build_ids(profile, out);
    } else if (feature == FEATURE_NRCPUS) {
        uint32_t count = MAX(layout->cpu_count, profile_number(profile, "cpus", 1));
        buffer_put(out, (uint32_t[]){count, count}, 2 * sizeof count);
    } else if (feature == FEATURE_EVENT_DESC) {
        put_event_names(layout, out);
    } else if (feature == FEATURE_SAMPLE_TIME) {
        buffer_put_uint(out, layout->first_ns, 8);
        buffer_put_uint(out, layout->last_ns, 8);
    }
}

/* Their table, which starts at @p offset, and then their contents. Returns their bits. */
static uint64_t put_features(const struct perf_layout *layout, uint64_t offset, struct buffer *out)
{
    SCOPED(buffer) struct buffer sections = {0};
    uint64_t bits = 0;
    size_t ends[FEATURE_SAMPLE_TIME + 2] = {0};
    for (unsigned feature = 0; feature <= FEATURE_SAMPLE_TIME; feature++) {
        put_feature(layout, feature, &sections);
        ends[feature + 1] = sections.count;
        bits |= (uint64_t)(ends[feature + 1] > ends[feature]) << feature;
    }
    offset += SECTION_SIZE * __builtin_popcountll(bits);
    for (unsigned feature = 0; feature <= FEATURE_SAMPLE_TIME; feature++) {
        if (bits >> feature & 1) {
            buffer_put_uint(out, offset + ends[feature], 8);
            buffer_put_uint(out, ends[feature + 1] - ends[feature], 8);
        }
    }
    buffer_put(out, sections.items, sections.count);
    return bits;
}

void perf_layout_put_head(const struct perf_layout *layout, uint64_t data_size, struct buffer *out)
{
    SCOPED(buffer) struct buffer tail = {0};
    uint64_t entry_size = ATTR_SIZE + SECTION_SIZE, attrs_size = layout->events.count * entry_size;
    uint64_t attrs = PERF_FILE_HEADER_SIZE + layout->events.count * 8;
    /* An empty table of event types follows the data's place, and then the bits of the features. */
    uint64_t header[(PERF_FILE_HEADER_SIZE - 8) / 8] = {PERF_FILE_HEADER_SIZE,
                                                        entry_size,
                                                        attrs,
                                                        attrs_size,
                                                        attrs + attrs_size,
                                                        data_size,
                                                        0,
                                                        0,
                                                        put_features(layout, 0, &tail)};
    buffer_put_text(out, PERF_MAGIC);
    buffer_put(out, header, sizeof header);
    vector_each (id, &layout->events)
        buffer_put_uint(out, *id + 1, 8);
    for (size_t i = 0; i < layout->events.count; i++) {
        put_attr(layout, layout->events.items[i], out);
        buffer_put_uint(out, PERF_FILE_HEADER_SIZE + i * 8, 8);
        buffer_put_uint(out, 8, 8);
    }
}

void perf_layout_put_tail(const struct perf_layout *layout, uint64_t offset, struct buffer *out)
{
    put_features(layout, offset, out);
}

/* A recorder that knows PERF_FORMAT_LOST (Linux 6.0) has a longer attr than that of Linux 4.1. */
bool perf_layout_recognise(struct span file)
{
    struct cursor header = cursor_over(file);
    cursor_take(&header, strlen(PERF_MAGIC));
    uint64_t header_size = cursor_u64(&header), entry_size = cursor_u64(&header);
    uint64_t attrs = cursor_u64(&header);
    struct cursor attr = cursor_over(file);
    cursor_take(&attr, attrs);
    cursor_take(&attr, offsetof(struct perf_event_attr, read_format));
    return span_starts_with(file, PERF_MAGIC, strlen(PERF_MAGIC)) &&
           header_size == PERF_FILE_HEADER_SIZE && entry_size == ATTR_SIZE + SECTION_SIZE &&
           cursor_u64(&attr) == (PERF_FORMAT_ID | PERF_FORMAT_LOST);
}
