#include "import/perf_header.h"

#include "base/text.h"
#include "binary/kallsyms.h"
#include "unwind/arch.h"

enum { SECTION_SIZE = 16, EVENT_TYPE_NAME_SIZE = 64, EVENT_UPDATE_NAME = 2 };

/* A part that is not wholly in the file fails the cursor that it gives. */
static struct cursor read_section(struct cursor *cursor, struct span file)
{
    uint64_t offset = cursor_u64(cursor), size = cursor_u64(cursor);
    struct cursor section = cursor_over(span_slice(file, offset, size));
    section.failed = cursor->failed || section.left != size;
    return section;
}

static const char *read_string(struct cursor *cursor)
{
    return span_string(cursor_take(cursor, cursor_u32(cursor)), 0);
}

static string_id intern_padded(struct perf_header *header, struct span text)
{
    return text.size ? strings_intern_sized(&header->profile->strings, (const char *)text.bytes,
                                            text.size)
                     : 0;
}

static void add_attr(struct perf_header *header, struct span bytes, struct cursor ids)
{
    struct perf_attr added = {0};
    memcpy(&added.attr, bytes.bytes, MIN(bytes.size, sizeof added.attr));
    vector_push(&header->attrs, added);
    while (ids.left >= 8)
        map_set(&header->indexes_by_id, cursor_u64(&ids), header->attrs.count);
}

static void name_event(struct perf_header *header, size_t number, string_id name)
{
    if (number && number <= header->attrs.count && name)
        header->attrs.items[number - 1].name = name;
}

static void read_event_type(struct perf_header *header, struct cursor *cursor)
{
    uint64_t config = cursor_u64(cursor);
    struct span name = cursor_take(cursor, MIN(cursor->left, EVENT_TYPE_NAME_SIZE));
    map_set(&header->names_by_config, config, intern_padded(header, name));
}

static void read_build_id(struct perf_header *header, struct cursor *cursor)
{
    cursor_u32(cursor);
    uint16_t misc = cursor_u16(cursor), size = cursor_u16(cursor);
    struct cursor entry = cursor_over(cursor_take(cursor, (uint64_t)size - 8));
    cursor_u32(&entry);
    struct span id = cursor_take(&entry, PERF_BUILD_ID_SIZE);
    uint8_t id_size = (uint8_t)cursor_u32(&entry);
    if (misc & PERF_BUILD_ID_HAS_SIZE)
        id.size = MIN(id.size, id_size);
    const char *path = cursor_string(&entry);
    int mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    /* perf lists the kernel under the name of the image in which it found its symbols. */
    if (mode == PERF_RECORD_MISC_KERNEL && text_starts_with(text_file_name(path), "vmlinux"))
        path = KERNEL_NAME;
    *vector_at(&header->build_ids, strings_intern(&header->paths, path)) = build_id_from(id);
}

static void read_event_names(struct perf_header *header, struct cursor *cursor)
{
    uint32_t count = cursor_u32(cursor), attr_size = cursor_u32(cursor);
    for (size_t index = 0; index < count && !cursor->failed; index++) {
        cursor_take(cursor, attr_size);
        uint32_t id_count = cursor_u32(cursor);
        string_id name = profile_intern(header->profile, read_string(cursor));
        struct cursor ids = cursor_over(cursor_take_array(cursor, id_count, 8));
        size_t number = id_count ? map_get(&header->indexes_by_id, cursor_u64(&ids)) : 0;
        name_event(header, number ? number : index + 1, name);
    }
}

static void read_command(struct perf_header *header, struct cursor *cursor)
{
    SCOPED(buffer) struct buffer command = {0};
    for (uint32_t count = cursor_u32(cursor), i = 0; i < count && !cursor->failed; i++) {
        const char *word = read_string(cursor);
        /* Nothing else tells the earliest files of simpleperf from perf's. */
        if (!i && text_starts_with(text_file_name(word), "simpleperf"))
            header->is_simpleperf = true;
        buffer_put_format(&command, "%s%s", i ? " " : "", word);
    }
    profile_set_property(header->profile, "command", buffer_text(&command));
}

static void read_clock(struct perf_header *header, struct cursor *cursor)
{
    cursor_u32(cursor);
    profile_set_number(header->profile, "clock", cursor_u32(cursor));
    profile_set_number(header->profile, "start_wall_ns", cursor_u64(cursor));
    profile_set_number(header->profile, "start_ns", cursor_u64(cursor));
}

static void read_text_feature(struct perf_header *header, uint64_t feature, const char *text)
{
    if (feature == FEATURE_VERSION) {
        OWNED_MEMORY char *producer = string_format("perf%s%s", *text ? " " : "", text);
        profile_set_property(header->profile, "producer", producer);
    } else if (feature == FEATURE_ARCH) {
        profile_set_property(header->profile, "arch", text);
        header->machine = arch_machine_named(text);
        header->has_machine = true;
    } else {
        profile_set_property(header->profile, feature == FEATURE_HOSTNAME ? "host" : "kernel",
                             text);
    }
}

static void read_feature(struct perf_header *header, uint64_t feature, struct cursor *cursor)
{
    if (!cursor->left)
        return;
    switch (feature) {
    case FEATURE_TRACING_DATA:
        tracing_data_add(&header->tracing_data, cursor_take(cursor, cursor->left));
        break;
    case FEATURE_BUILD_ID:
        while (cursor->left)
            read_build_id(header, cursor);
        break;
    case FEATURE_HOSTNAME:
    case FEATURE_OSRELEASE:
    case FEATURE_VERSION:
    case FEATURE_ARCH:
        read_text_feature(header, feature, read_string(cursor));
        break;
    case FEATURE_NRCPUS:
        profile_set_number(header->profile, "cpus", cursor_u32(cursor));
        break;
    case FEATURE_CMDLINE:
        read_command(header, cursor);
        break;
    case FEATURE_EVENT_DESC:
        read_event_names(header, cursor);
        break;
    case FEATURE_CLOCK_DATA:
        read_clock(header, cursor);
        break;
    default:
        break;
    }
}

static bool has_bit(struct span bits, unsigned bit)
{
    return bits.bytes[bit / 8] >> bit % 8 & 1;
}

/* Their table begins where the data ends. */
static void read_features(struct perf_header *header, struct span file, struct span bits)
{
    struct cursor table =
        cursor_over(span_from(file, header->data.bytes + header->data.size - file.bytes));
    for (unsigned feature = 0; feature < PERF_FEATURE_BITS; feature++) {
        if (!has_bit(bits, feature))
            continue;
        struct cursor section = read_section(&table, file);
        header->is_cut |= section.failed;
        if (section.failed)
            continue;
        header->features[feature] = (struct span){section.at, section.left};
        read_feature(header, feature, &section);
        if (section.failed)
            header->damaged_feature = header->features[feature].bytes;
    }
}

static struct error *read_attrs(struct perf_header *header, struct span file, struct cursor attrs,
                                uint64_t entry_size)
{
    if (entry_size < PERF_ATTR_SIZE_VER0 + SECTION_SIZE)
        return error_new("is damaged at offset 16: its events have an impossible size");
    if (attrs.failed || attrs.left < entry_size)
        return error_new("is cut or damaged at offset 24: its events are not in the file");
    if (attrs.left / entry_size > PERF_MAX_EVENTS)
        return error_new("has more events than the limit of %d", PERF_MAX_EVENTS);
    for (size_t id_bytes = 0; attrs.left >= entry_size;) {
        size_t offset = attrs.at - file.bytes;
        struct span attr = cursor_take(&attrs, entry_size - SECTION_SIZE);
        struct cursor ids = read_section(&attrs, file);
        if (ids.failed || ids.left > file.size - id_bytes)
            return error_new("is cut or damaged at offset %zu: an event's ids are not in the file",
                             offset);
        id_bytes += ids.left;
        add_attr(header, attr, ids);
    }
    return NULL;
}

struct error *perf_header_read(struct perf_header *header, struct span file)
{
    struct cursor cursor = cursor_over(span_from(file, 8));
    uint64_t size = cursor_u64(&cursor);
    if (size == PERF_PIPE_HEADER_SIZE) {
        header->data = span_from(file, size);
        header->is_open_ended = true;
        return NULL;
    }
    uint64_t entry_size = cursor_u64(&cursor);
    struct cursor attrs = read_section(&cursor, file);
    uint64_t data_offset = cursor_u64(&cursor), data_size = cursor_u64(&cursor);
    struct cursor types = read_section(&cursor, file);
    struct span bits = cursor_take(&cursor, PERF_FEATURE_BITS / 8);
    if (cursor.failed)
        return error_new("is cut at offset %zu, within its header", file.size);
    if (size < PERF_FILE_HEADER_SIZE || size > file.size || data_offset < size)
        return error_new("is damaged at offset 8: its header has an impossible size");
    TRY(read_attrs(header, file, attrs, entry_size));
    while (types.left)
        read_event_type(header, &types);
    for (unsigned feature = FEATURE_FILE; feature <= FEATURE_INIT_MAP; feature++)
        header->is_simpleperf |= has_bit(bits, feature);
    header->has_siblings = has_bit(bits, FEATURE_DIR_FORMAT);

    /* perf writes the size of the data, and the features, when it ends. */
    header->data = span_slice(file, data_offset, data_size);
    bool is_empty = header->is_simpleperf && !data_size && header->data.bytes;
    if (header->data.size || is_empty) {
        read_features(header, file, bits);
    } else {
        header->data = span_from(file, data_offset);
        header->is_open_ended = header->is_cut = true;
    }
    return NULL;
}

static const char *read_attr_record(struct perf_header *header, struct cursor *body)
{
    struct cursor ahead = *body;
    cursor_u32(&ahead);
    uint32_t size = cursor_u32(&ahead);
    struct span attr = cursor_take(body, MAX(size, PERF_ATTR_SIZE_VER0));
    if (header->attrs.count == PERF_MAX_EVENTS)
        return "it has more events than the limit of 16384";
    if (attr.size)
        add_attr(header, attr, *body);
    return NULL;
}

static void read_event_ids(struct perf_header *header, struct cursor *body)
{
    struct cursor pairs = cursor_over(cursor_take_array(body, cursor_u64(body), 16));
    while (pairs.left) {
        uint64_t index = cursor_u64(&pairs), id = cursor_u64(&pairs);
        if (index < header->attrs.count)
            map_set(&header->indexes_by_id, id, index + 1);
    }
}

const char *perf_header_add_record(struct perf_header *header, const struct raw_record *record)
{
    struct cursor body = cursor_over(span_from(record->bytes, 8));
    const char *damage = NULL;
    if (record->type == TOOL_ATTR) {
        damage = read_attr_record(header, &body);
    } else if (record->type == TOOL_EVENT_TYPE) {
        read_event_type(header, &body);
    } else if (record->type == TOOL_BUILD_ID) {
        body = cursor_over(record->bytes);
        read_build_id(header, &body);
    } else if (record->type == TOOL_TRACING_DATA || record->type == SIMPLEPERF_TRACING_DATA) {
        /* Each has its size first. */
        tracing_data_add(&header->tracing_data,
                         record->payload.size ? record->payload : span_from(record->bytes, 8 + 4));
    } else if (record->type == TOOL_FEATURE) {
        read_feature(header, cursor_u64(&body), &body);
    } else if (record->type == TOOL_EVENT_UPDATE && cursor_u64(&body) == EVENT_UPDATE_NAME) {
        size_t number = map_get(&header->indexes_by_id, cursor_u64(&body));
        name_event(header, number, intern_padded(header, cursor_take(&body, body.left)));
    } else if (record->type == SIMPLEPERF_EVENT_ID && header->is_simpleperf) {
        read_event_ids(header, &body);
    }
    return body.failed ? "a record is too short for its fields" : damage;
}

struct build_id perf_header_build_id(struct perf_header *header, const char *path)
{
    return *vector_at(&header->build_ids, strings_intern(&header->paths, path));
}

void perf_header_deinit(struct perf_header *header)
{
    vector_free(&header->attrs);
    map_deinit(&header->indexes_by_id);
    map_deinit(&header->names_by_config);
    tracing_data_deinit(&header->tracing_data);
    strings_deinit(&header->paths);
    vector_free(&header->build_ids);
}
