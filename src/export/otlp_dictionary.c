#include "export/otlp_dictionary.h"

#include "export/kernel_addresses.h"
#include "export/protobuf.h"
#include "profile/marker.h"
#include "runtime/runtimes.h"

#include <xxhash.h>

enum { MAPPING_LIMIT = 2, MAPPING_FILE = 4, MAPPING_ATTRIBUTES };
enum { LOCATION_MAPPING = 1, LOCATION_ADDRESS, LOCATION_LINES, LOCATION_ATTRIBUTES };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 1, FUNCTION_SYSTEM_NAME, FUNCTION_FILE };
enum { LINK_TRACE = 1, LINK_SPAN, TRACE_ID_BYTES = 16, SPAN_ID_BYTES = 8 };
enum { ATTRIBUTE_KEY = 1, ATTRIBUTE_VALUE };
enum { VALUE_TEXT = 1, VALUE_NUMBER = 3 };
enum { STACK_LOCATIONS = 1 };

static uint32_t intern_row(struct otlp_dictionary *dictionary, enum otlp_table table,
                           const struct buffer *row)
{
    struct otlp_rows *rows = &dictionary->tables[table];
    uint64_t hash = XXH3_64bits(row->items, row->count);
    uint32_t known = map_get(&rows->by_hash, hash);
    if (known)
        return known - 1;
    protobuf_bytes(&rows->encoded, table + 1, buffer_span(row));
    map_set(&rows->by_hash, hash, rows->by_hash.count + 1);
    return rows->by_hash.count - 1;
}

/* Row 0 of every table stands for none. */
void otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct profile *profile,
                          struct names *names)
{
    *dictionary = (struct otlp_dictionary){.profile = profile, .names = names};
    static const uint8_t zeros[TRACE_ID_BYTES];
    SCOPED(buffer) struct buffer link = {0};
    protobuf_bytes(&link, LINK_TRACE, (struct span){zeros, TRACE_ID_BYTES});
    protobuf_bytes(&link, LINK_SPAN, (struct span){zeros, SPAN_ID_BYTES});
    for (enum otlp_table table = 0; table < OTLP_TABLE_COUNT; table++)
        intern_row(dictionary, table, table == OTLP_LINKS ? &link : &(struct buffer){0});
}

void otlp_dictionary_deinit(struct otlp_dictionary *dictionary)
{
    for (enum otlp_table table = 0; table < OTLP_TABLE_COUNT; table++) {
        buffer_deinit(&dictionary->tables[table].encoded);
        map_deinit(&dictionary->tables[table].by_hash);
    }
    vector_free(&dictionary->location_by_frame);
}

uint32_t otlp_string(struct otlp_dictionary *dictionary, const char *text)
{
    SCOPED(buffer) struct buffer row = {0};
    text_put_clean(&row, text, TEXT_FOR_TERMINAL);
    return intern_row(dictionary, OTLP_STRINGS, &row);
}

void otlp_put_text_value(struct buffer *out, unsigned field, const char *text)
{
    size_t start = protobuf_begin(out, field);
    protobuf_text(out, VALUE_TEXT, text);
    protobuf_end(out, start);
}

uint32_t otlp_text_attribute(struct otlp_dictionary *dictionary, const char *key, const char *text)
{
    SCOPED(buffer) struct buffer row = {0};
    protobuf_uint(&row, ATTRIBUTE_KEY, otlp_string(dictionary, key));
    otlp_put_text_value(&row, ATTRIBUTE_VALUE, text);
    return intern_row(dictionary, OTLP_ATTRIBUTES, &row);
}

uint32_t otlp_number_attribute(struct otlp_dictionary *dictionary, const char *key, uint64_t number)
{
    SCOPED(buffer) struct buffer row = {0};
    protobuf_uint(&row, ATTRIBUTE_KEY, otlp_string(dictionary, key));
    size_t start = protobuf_begin(&row, ATTRIBUTE_VALUE);
    protobuf_uint(&row, VALUE_NUMBER, number);
    protobuf_end(&row, start);
    return intern_row(dictionary, OTLP_ATTRIBUTES, &row);
}

/* Addresses are the module's own, so a mapping starts at 0 and spans them all. */
static uint32_t mapping_of(struct otlp_dictionary *dictionary, const struct module *module)
{
    const struct profile *profile = dictionary->profile;
    SCOPED(buffer) struct buffer row = {0};
    protobuf_uint(&row, MAPPING_LIMIT, UINT64_MAX);
    protobuf_uint(&row, MAPPING_FILE, otlp_string(dictionary, profile_text(profile, module->path)));
    if (module->build_id)
        protobuf_uint(&row, MAPPING_ATTRIBUTES,
                      otlp_text_attribute(dictionary, "process.executable.build_id.gnu",
                                          profile_text(profile, module->build_id)));
    return intern_row(dictionary, OTLP_MAPPINGS, &row);
}

static void put_line(struct otlp_dictionary *dictionary, const char *name, const char *system_name,
                     const char *file, uint32_t line, struct buffer *location)
{
    SCOPED(buffer) struct buffer row = {0};
    protobuf_uint(&row, FUNCTION_NAME, otlp_string(dictionary, name));
    protobuf_uint(&row, FUNCTION_SYSTEM_NAME, otlp_string(dictionary, system_name));
    protobuf_uint(&row, FUNCTION_FILE, otlp_string(dictionary, file));
    size_t start = protobuf_begin(location, LOCATION_LINES);
    protobuf_uint(location, LINE_FUNCTION, intern_row(dictionary, OTLP_FUNCTIONS, &row));
    protobuf_uint(location, LINE_NUMBER, line);
    protobuf_end(location, start);
}

/* As OpenTelemetry's conventions spell it, where they have a word. */
static const char *frame_type(const struct profile *profile, frame_id frame)
{
    enum runtime_id runtime = module_runtime(profile_module(profile, frame));
    if (runtime == RUNTIME_PYTHON)
        return "cpython";
    if (runtime == RUNTIME_V8)
        return "v8js";
    return runtime_get(runtime)->name
               ?: profile_frame_kind(profile, frame) == FRAME_KERNEL ? "kernel"
                                                                     : "native";
}

static uint32_t location_of_frame(struct otlp_dictionary *dictionary, frame_id frame)
{
    uint32_t *index = vector_at(&dictionary->location_by_frame, frame);
    if (*index)
        return *index;
    const struct profile *profile = dictionary->profile;
    struct names *names = dictionary->names;
    const struct locations *locations = names_of(names, frame);
    SCOPED(buffer) struct buffer row = {0};
    if (profile_module(profile, frame)->path) {
        protobuf_uint(&row, LOCATION_MAPPING,
                      mapping_of(dictionary, profile_module(profile, frame)));
        protobuf_uint(&row, LOCATION_ADDRESS, frame_export_address(profile, names, frame));
    }
    for (const struct location *at = locations->items; at < locations->items + locations->count;
         at++) {
        string_id symbol = at->is_inlined ? 0 : profile_function(profile, frame)->symbol;
        put_line(dictionary, names_label(names, at->routine), profile_text(profile, symbol),
                 profile_text(profile, at->file), at->line, &row);
    }
    protobuf_uint(
        &row, LOCATION_ATTRIBUTES,
        otlp_text_attribute(dictionary, "profile.frame.type", frame_type(profile, frame)));
    return *index = intern_row(dictionary, OTLP_LOCATIONS, &row);
}

static uint32_t location_of_marker(struct otlp_dictionary *dictionary, marker_id marker)
{
    SCOPED(buffer) struct buffer label = {0}, row = {0};
    marker_put_label(marker, &label);
    put_line(dictionary, buffer_text(&label), "", "", 0, &row);
    return intern_row(dictionary, OTLP_LOCATIONS, &row);
}

uint32_t otlp_stack(struct otlp_dictionary *dictionary, stack_id stack, enum stop stop)
{
    const struct profile *profile = dictionary->profile;
    SCOPED(buffer) struct buffer row = {0};
    size_t list = protobuf_begin(&row, STACK_LOCATIONS);
    for (stack_id id = stack; id; id = profile->stacks.items[id].caller)
        buffer_put_uleb(&row, location_of_frame(dictionary, profile->stacks.items[id].frame));
    for (struct markers markers = markers_of(stack, stop); markers.count--;)
        buffer_put_uleb(&row, location_of_marker(dictionary, markers.items[markers.count]));
    protobuf_end(&row, list);
    return intern_row(dictionary, OTLP_STACKS, &row);
}

void otlp_dictionary_put(const struct otlp_dictionary *dictionary, struct buffer *out)
{
    for (enum otlp_table table = 0; table < OTLP_TABLE_COUNT; table++) {
        const struct buffer *encoded = &dictionary->tables[table].encoded;
        buffer_put(out, encoded->items, encoded->count);
    }
}
