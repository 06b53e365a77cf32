#include "import/perf_header.h"

#include "unwind/arch.h"

enum { FILE_HEADER_SIZE = 104, FEATURE_BITS = 256, BUILD_ID_HAS_SIZE = 1 << 15 };
enum { BUILD_ID = 2, HOSTNAME = 3, OSRELEASE = 4, VERSION = 5, ARCH = 6, EVENT_DESC = 12 };

static struct span read_section(struct cursor *cursor, struct span file)
{
    uint64_t offset = cursor_u64(cursor);
    return span_slice(file, offset, cursor_u64(cursor));
}

static const char *read_string(struct cursor *cursor)
{
    return span_string(cursor_take(cursor, cursor_u32(cursor)), 0);
}

static void add_attr(struct perf_header *header, struct span bytes, struct span ids)
{
    struct perf_attr added = {0};
    memcpy(&added.attr, bytes.bytes, MIN(bytes.size, sizeof added.attr));
    vector_push(&header->attrs, added);
    for (struct cursor cursor = cursor_over(ids); cursor.left;)
        map_set(&header->indexes_by_id, cursor_u64(&cursor), header->attrs.count);
}

static void read_build_ids(struct perf_header *header, struct cursor cursor)
{
    while (cursor.left) {
        cursor_u32(&cursor);
        uint16_t misc = cursor_u16(&cursor), size = cursor_u16(&cursor);
        struct cursor entry = cursor_over(cursor_take(&cursor, (uint64_t)size - 8));
        cursor_u32(&entry);
        struct span id = cursor_take(&entry, 20);
        uint8_t id_size = (uint8_t)cursor_u32(&entry);
        if (misc & BUILD_ID_HAS_SIZE)
            id.size = MIN(id.size, id_size);
        *vector_at(&header->build_ids, strings_intern(&header->paths, cursor_string(&entry))) =
            build_id_from(id);
    }
}

static void read_event_names(struct perf_header *header, struct cursor cursor)
{
    uint32_t count = cursor_u32(&cursor), attr_size = cursor_u32(&cursor);
    for (size_t index = 0; index < MIN(count, header->attrs.count) && !cursor.failed; index++) {
        cursor_take(&cursor, attr_size);
        uint32_t id_count = cursor_u32(&cursor);
        header->attrs.items[index].name = read_string(&cursor);
        cursor_take_array(&cursor, id_count, 8);
    }
}

static void read_feature(struct perf_header *header, unsigned feature, struct cursor cursor,
                         struct profile *profile)
{
    if (feature == BUILD_ID) {
        read_build_ids(header, cursor);
    } else if (feature == EVENT_DESC) {
        read_event_names(header, cursor);
    } else if (feature == HOSTNAME || feature == OSRELEASE) {
        profile_set_property(profile, feature == HOSTNAME ? "host" : "kernel",
                             read_string(&cursor));
    } else if (feature == VERSION) {
        OWNED_MEMORY char *producer = string_format("perf %s", read_string(&cursor));
        profile_set_property(profile, "producer", producer);
    } else if (feature == ARCH) {
        const char *name = read_string(&cursor);
        profile_set_property(profile, "arch", name);
        header->machine = arch_machine_named(name);
    }
}

struct error *perf_header_read(struct perf_header *header, struct span file,
                               struct profile *profile)
{
    struct cursor cursor = cursor_over(span_from(file, 8));
    uint64_t size = cursor_u64(&cursor), attr_size = cursor_u64(&cursor);
    struct cursor attrs = cursor_over(read_section(&cursor, file));
    header->data = read_section(&cursor, file);
    read_section(&cursor, file);
    struct span features = cursor_take(&cursor, FEATURE_BITS / 8);
    if (cursor.failed || size != FILE_HEADER_SIZE || attr_size <= 16 || !header->data.size)
        return error_new("its header is damaged");
    while (attrs.left >= attr_size) {
        struct span attr = cursor_take(&attrs, attr_size - 16);
        add_attr(header, attr, read_section(&attrs, file));
    }
    struct cursor table =
        cursor_over(span_from(file, header->data.bytes + header->data.size - file.bytes));
    for (unsigned feature = 0; feature < FEATURE_BITS; feature++)
        if (features.bytes[feature / 8] >> feature % 8 & 1)
            read_feature(header, feature, cursor_over(read_section(&table, file)), profile);
    return header->attrs.count ? NULL : error_new("it has no events");
}

struct build_id perf_header_build_id(struct perf_header *header, const char *path)
{
    return *vector_at(&header->build_ids, strings_intern(&header->paths, path));
}

void perf_header_deinit(struct perf_header *header)
{
    vector_free(&header->attrs);
    map_deinit(&header->indexes_by_id);
    strings_deinit(&header->paths);
    vector_free(&header->build_ids);
}
