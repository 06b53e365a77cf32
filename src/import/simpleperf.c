#include "import/simpleperf.h"

#include "base/text.h"
#include "import/protobuf_fields.h"

enum { PROTECTION_JIT = 0x4000 };
enum dso_type { DSO_KERNEL, DSO_KERNEL_MODULE, DSO_ELF, DSO_DEX };

static struct recorded_table *add_recorded_table(struct simpleperf *simpleperf, const char *path,
                                                 uint64_t type, struct recorded_layout layout)
{
    static const enum recorded_kind kinds[] = {[DSO_KERNEL] = RECORDED_KERNEL,
                                               [DSO_KERNEL_MODULE] = RECORDED_KERNEL_MODULE,
                                               [DSO_ELF] = RECORDED_ELF,
                                               [DSO_DEX] = RECORDED_DEX};
    layout.kind = type < ARRAY_COUNT(kinds) ? kinds[type] : RECORDED_ABSOLUTE;
    if (type == DSO_DEX)
        art_frames_declare(&simpleperf->art, path, ART_INTERPRETED);
    return code_registry_add_recorded_table(simpleperf->registry,
                                            type == DSO_KERNEL ? KERNEL_NAME : path, &layout);
}

static bool read_packed_file(struct simpleperf *simpleperf, struct cursor entry)
{
    const char *path = cursor_string(&entry);
    uint32_t type = cursor_u32(&entry);
    struct recorded_layout layout = {.min_address = cursor_u64(&entry)};
    uint32_t count = cursor_u32(&entry);
    struct cursor symbols = entry;
    for (uint32_t i = 0; i < count && !entry.failed; i++) {
        cursor_take(&entry, 12);
        cursor_string(&entry);
    }
    layout.has_min_offset = entry.left && type != DSO_DEX;
    layout.min_offset = layout.has_min_offset ? cursor_u64(&entry) : 0;
    if (entry.failed)
        return false;
    struct recorded_table *table = add_recorded_table(simpleperf, path, type, layout);
    while (count--) {
        uint64_t address = cursor_u64(&symbols), size = cursor_u32(&symbols);
        const char *name = cursor_string(&symbols);
        recorded_table_add(table, address, size, name);
        art_frames_add_method(&simpleperf->art, path, name);
    }
    return true;
}

static const char *terminated(struct buffer *scratch, struct span text)
{
    scratch->count = 0;
    buffer_put(scratch, text.bytes, text.size);
    return buffer_text(scratch);
}

static bool read_protobuf_file(struct simpleperf *simpleperf, struct cursor entry)
{
    enum { PATH = 1, TYPE, MIN_ADDRESS, SYMBOL, DEX, ELF, MODULE, FILE_FIELDS };
    enum { ADDRESS = 1, SIZE, NAME, SYMBOL_FIELDS };
    SCOPED(buffer) struct buffer text = {0};
    struct protobuf_field file[FILE_FIELDS] = {0}, offset[2] = {0};
    if (!protobuf_read_fields((struct span){entry.at, entry.left}, file, FILE_FIELDS))
        return false;
    const struct protobuf_field *kind_fields = &file[file[ELF].number ? ELF : MODULE];
    if (!protobuf_read_fields(kind_fields->bytes, offset, ARRAY_COUNT(offset)))
        return false;
    OWNED_MEMORY char *path = string_copy(terminated(&text, file[PATH].bytes));
    struct recorded_table *table =
        add_recorded_table(simpleperf, path, file[TYPE].value,
                           (struct recorded_layout){.min_address = file[MIN_ADDRESS].value,
                                                    .min_offset = offset[1].value,
                                                    .has_min_offset = kind_fields->number});
    for (struct protobuf_field field; protobuf_next_field(&entry, &field);) {
        struct protobuf_field symbol[SYMBOL_FIELDS] = {0};
        if (field.number != SYMBOL)
            continue;
        if (!protobuf_read_fields(field.bytes, symbol, SYMBOL_FIELDS))
            return false;
        const char *name = terminated(&text, symbol[NAME].bytes);
        recorded_table_add(table, symbol[ADDRESS].value, symbol[SIZE].value, name);
        art_frames_add_method(&simpleperf->art, path, name);
    }
    return true;
}

static void read_files(struct simpleperf *simpleperf, struct perf_header *header, unsigned feature,
                       bool (*read_file)(struct simpleperf *, struct cursor))
{
    for (struct cursor files = cursor_over(header->features[feature]); files.left;) {
        const uint8_t *start = files.at;
        struct span entry = cursor_take(&files, cursor_u32(&files));
        if (files.failed || !read_file(simpleperf, cursor_over(entry))) {
            header->damaged_feature = start;
            return;
        }
    }
}

/* Lines of "name,type,config". */
static void read_event_names(struct perf_header *header, const char *text)
{
    OWNED_MEMORY char *lines = string_copy(text);
    size_t count = 0;
    for (char *rest = lines, *name; (name = strsep(&rest, "\n")) && count++ < PERF_MAX_EVENTS;) {
        uint64_t numbers[2];
        size_t left = ARRAY_COUNT(numbers);
        for (char *comma;
             left && (comma = strrchr(name, ',')) && text_to_uint(comma + 1, &numbers[left - 1]);
             left--)
            *comma = 0;
        vector_each (event, &header->attrs)
            if (!left && event->attr.type == numbers[0] && event->attr.config == numbers[1])
                event->name = profile_intern(header->profile, name);
    }
}

static uint64_t statistic(const char *statistics, const char *key)
{
    const char *found = strstr(statistics, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static void read_meta_entry(struct simpleperf *simpleperf, struct perf_header *header,
                            const char *key, const char *value)
{
    if (strcmp(key, "trace_offcpu") == 0) {
        simpleperf->has_off_cpu = strcmp(value, "true") == 0;
    } else if (strcmp(key, "record_stat") == 0) {
        simpleperf->lost_in_ring = statistic(value, "kernelspace_lost_records=");
        simpleperf->lost_in_queue = statistic(value, "userspace_lost_samples=");
        simpleperf->lost_tracking = statistic(value, "userspace_lost_non_samples=");
    } else if (strcmp(key, "simpleperf_version") == 0) {
        OWNED_MEMORY char *producer = string_format("simpleperf %s", value);
        profile_set_property(header->profile, "producer", producer);
    } else if (text_starts_with(key, "android_") || text_starts_with(key, "app_") ||
               strcmp(key, "product_props") == 0) {
        profile_set_property(header->profile, key, value);
    }
}

void simpleperf_read_features(struct simpleperf *simpleperf, struct perf_header *header)
{
    profile_set_property(header->profile, "producer", "simpleperf");
    struct cursor meta = cursor_over(header->features[FEATURE_META_INFO]);
    /* Files that are too old to say may have return addresses, and one less does no harm. */
    simpleperf->callers_are_adjusted = meta.left;
    const char *event_names = "";
    while (meta.left) {
        const char *key = cursor_string(&meta), *value = cursor_string(&meta);
        if (strcmp(key, "event_type_info") == 0)
            event_names = value;
        read_meta_entry(simpleperf, header, key, value);
    }
    read_event_names(header, event_names);
    read_files(simpleperf, header, FEATURE_FILE, read_packed_file);
    read_files(simpleperf, header, FEATURE_FILE2, read_protobuf_file);
}

bool simpleperf_add_record(struct simpleperf *simpleperf, const struct raw_record *record)
{
    struct cursor body = cursor_over(span_from(record->bytes, 8));
    if (record->type == SIMPLEPERF_KALLSYMS) {
        code_registry_add_recorded_kallsyms(simpleperf->registry,
                                            cursor_take(&body, cursor_u32(&body)));
    } else if (record->type == SIMPLEPERF_DSO) {
        uint64_t type = cursor_u64(&body), id = cursor_u64(&body);
        struct recorded_layout layout = {.min_address = cursor_u64(&body)};
        map_set_pointer(&simpleperf->tables_by_dso, id,
                        add_recorded_table(simpleperf, cursor_string(&body), type, layout));
    } else if (record->type == SIMPLEPERF_SYMBOL) {
        uint64_t address = cursor_u64(&body), size = cursor_u64(&body);
        struct recorded_table *table =
            map_get_pointer(&simpleperf->tables_by_dso, cursor_u64(&body));
        if (table)
            recorded_table_add(table, address, size, cursor_string(&body));
    }
    return !body.failed;
}

static void translate_sample(const struct simpleperf *simpleperf,
                             const struct perf_event_attr *attr, struct record *record)
{
    record->sample.callers_are_adjusted = simpleperf->callers_are_adjusted;
    /* Some old kernels give a full copy and say that none of it is valid. */
    if (!record->parts[PART_STACK].size)
        record->parts[PART_STACK].size = record->sample.copy_size;
    /* Whatever the attr asked for, the stack was unwound into the chain while recording. */
    if (!record->parts[PART_STACK].size && (attr->sample_type & PERF_SAMPLE_CALLCHAIN))
        record->sample.call_graph = CALL_GRAPH_CHAIN;
}

static void translate_map(struct simpleperf *simpleperf, struct record *record)
{
    /* Interpreted frames point into dex files, which are mapped as data. */
    struct recorded_table *table =
        binary_store_find_recorded(simpleperf->registry->binaries, record_text(record));
    if (table)
        record->kind = RECORD_MAP;
    if (table && (record->map.protection & PROTECTION_JIT))
        table->layout.kind = RECORDED_ABSOLUTE;
    if (record->map.protection & PROTECTION_JIT)
        art_frames_declare(&simpleperf->art, record_text(record), ART_JIT);
    /* Without privilege it has no addresses for the kernel. */
    if (!record->map.size)
        record->kind = RECORD_IGNORED;
}

void simpleperf_translate(struct simpleperf *simpleperf, const struct perf_event_attr *attr,
                          uint32_t type, struct record *record)
{
    if (type == PERF_RECORD_SAMPLE)
        translate_sample(simpleperf, attr, record);
    else if (type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2)
        translate_map(simpleperf, record);
}

void simpleperf_deinit(struct simpleperf *simpleperf)
{
    map_deinit(&simpleperf->tables_by_dso);
    art_frames_deinit(&simpleperf->art);
}
