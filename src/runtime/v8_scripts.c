#include "runtime/v8_scripts.h"

#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>

enum { SCRIPT_SOURCE = 8, SCRIPT_NAME = 16, SCRIPT_LINE_OFFSET = 24, SCRIPT_ID = 64 };
enum { SCRIPT_INFOS = 88, LIST_LENGTH = 16, LIST_DATA = 24 };
enum { MAX_RECENT_SCRIPTS = 256, NEIGHBOURS = 4 };
enum { ROOT_WORDS = 2048, MAX_SEARCHES = 8, MAX_LISTED = 1 << 20, MAX_SOURCE_UNITS = 128 << 20 };

static int32_t script_id(const struct v8_heap *heap, uint64_t object)
{
    return v8_type_of(heap, object) == V8_SCRIPT ? v8_smi(v8_field(heap, object, SCRIPT_ID)) : -1;
}

static bool read_references(const struct v8_heap *heap, uint64_t address, int32_t count,
                            v8_object_list *out)
{
    out->count = 0;
    if (count <= 0 || count > MAX_LISTED)
        return false;
    vector_reserve(out, count);
    if (process_memory_read(heap->memory, address, out->items, count * sizeof *out->items))
        out->count = count;
    vector_each (reference, out)
        *reference = v8_strengthen(*reference);
    return out->count;
}

/* The list holds every script weakly, in the order of their ids, and drops the dead as it grows. */
static bool read_list(const struct v8_heap *heap, uint64_t slot, v8_object_list *out)
{
    uint64_t list = process_memory_number(heap->memory, slot, V8_WORD);
    return v8_type_of(heap, list) == V8_WEAK_ARRAY_LIST &&
           read_references(heap, list - 1 + LIST_DATA, v8_smi(v8_field(heap, list, LIST_LENGTH)),
                           out);
}

static bool count_list(struct v8_scripts *scripts, uint64_t slot)
{
    OWNED_VECTOR v8_object_list list = {0};
    uint64_t last = 0;
    int32_t live_count = 0, after_last = 0;
    read_list(scripts->heap, slot, &list);
    vector_each (script, &list) {
        bool is_live = v8_is_pointer(*script);
        last = is_live ? *script : last;
        after_last = is_live ? 0 : after_last + 1;
        live_count += is_live;
    }
    int32_t id = script_id(scripts->heap, last);
    if (id <= 0 || id > INT32_MAX - after_last)
        return false;
    scripts->census = (struct v8_census){.last_id = id + after_last,
                                         .dead_count = id + after_last - live_count,
                                         .ended_ns = monotonic_ns()};
    vector_free(&scripts->listed);
    scripts->listed = list;
    list.items = NULL;
    return true;
}

bool v8_scripts_take_census(struct v8_scripts *scripts, uint64_t root_register)
{
    if (scripts->list_slot)
        return count_list(scripts, scripts->list_slot);
    if (!root_register || scripts->searches >= MAX_SEARCHES)
        return false;
    scripts->searches++;
    /* No metadata numbers the roots, but only one of them is a weak list of scripts. */
    for (uint64_t i = 0; i < ROOT_WORDS && !scripts->list_slot; i++)
        if (count_list(scripts, root_register + i * V8_WORD))
            scripts->list_slot = root_register + i * V8_WORD;
    return scripts->list_slot;
}

bool v8_scripts_are_gone(const struct v8_scripts *scripts)
{
    uint64_t list = process_memory_number(scripts->heap->memory, scripts->list_slot, V8_WORD);
    return !v8_field(scripts->heap, list, 0);
}

int32_t v8_scripts_last_before_deaths(const struct v8_scripts *scripts)
{
    int32_t last_id = scripts->census.last_id, result = last_id, live_count = 0;
    for (size_t i = scripts->listed.count; i-- && live_count < MAX_RECENT_SCRIPTS;) {
        int32_t id = script_id(scripts->heap, scripts->listed.items[i]);
        if (id <= 0 || id > last_id)
            continue;
        if (last_id - id - live_count >= live_count)
            result = id;
        live_count++;
    }
    return result;
}

void v8_scripts_list_functions(const struct v8_scripts *scripts, v8_object_list *out)
{
    const struct v8_heap *heap = scripts->heap;
    OWNED_VECTOR v8_object_list infos = {0};
    size_t total = 0;
    for (size_t i = 0; i < scripts->listed.count && total < MAX_LISTED; i++, total += infos.count) {
        uint64_t array = v8_typed_field(heap, scripts->listed.items[i], SCRIPT_INFOS, V8_ARRAY);
        read_references(heap, array - 1 + V8_ARRAY_DATA,
                        v8_smi(v8_field(heap, array, V8_ARRAY_LENGTH)), &infos);
        vector_each (info, &infos)
            if (v8_is_pointer(*info))
                vector_push(out, *info);
    }
}

static bool read_lines(const struct v8_heap *heap, uint64_t source, struct v8_script *script)
{
    enum { LINE_SEPARATOR = 0x2028, PARAGRAPH_SEPARATOR };
    uint16_t units[8 * MEMORY_PAGE_BYTES], previous = 0;
    uint32_t length = v8_string_length(heap, source);
    if (!length || length > MAX_SOURCE_UNITS)
        return false;
    for (uint32_t start = 0; start < length; start += ARRAY_COUNT(units)) {
        uint32_t count = MIN(length - start, ARRAY_COUNT(units));
        if (!v8_string_read(heap, source, start, count, units))
            return false;
        for (uint32_t i = 0; i < count; previous = units[i++]) {
            uint16_t unit = units[i];
            if (LIKELY(unit > '\r' && unit < LINE_SEPARATOR))
                continue;
            if (unit == '\r' || (unit == '\n' && previous != '\r') || unit == LINE_SEPARATOR ||
                unit == PARAGRAPH_SEPARATOR)
                vector_push(&script->later_lines, (struct v8_line){start + i + 1});
        }
    }
    return true;
}

/* An ES module goes by its URL, which is of use to no editor. */
static void turn_url_into_path(char *name)
{
    if (!text_starts_with(name, "file:///"))
        return;
    char *out = name;
    for (const char *at = name + strlen("file://"); *at; at++) {
        bool is_escape = *at == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
        long byte = is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : 0;
        *out++ = (char)(byte ? byte : *at);
        at += byte ? 2 : 0;
    }
    *out = 0;
}

static void script_destroy(struct v8_script *script)
{
    free(script->name);
    vector_free(&script->later_lines);
    map_deinit(&script->seen_ns);
    free(script);
}

static struct v8_script *script_read(const struct v8_heap *heap, uint64_t object, int32_t id)
{
    uint64_t url_field = heap->layout->version.script_source_url;
    bool has_url = v8_string_length(heap, v8_field(heap, object, url_field));
    uint64_t name_field = has_url ? url_field : SCRIPT_NAME;
    uint64_t name = v8_field(heap, object, name_field);
    uint64_t source = v8_field(heap, object, SCRIPT_SOURCE);
    int32_t line_offset = (int32_t)v8_number(heap, object, SCRIPT_LINE_OFFSET + 4, 4);
    bool is_nameless = v8_type_of(heap, name) == V8_OTHER_OBJECT ||
                       (v8_type_of(heap, name) == V8_STRING && !v8_string_length(heap, name));

    struct v8_script *script = NEW(struct v8_script);
    script->id = id;
    script->line_offset = line_offset;
    script->name = is_nameless ? string_copy("<anonymous>") : v8_string_text(heap, name);
    script->has_lines = read_lines(heap, source, script);
    /* Both strings may be young, and a scavenge may have moved them while they were read. */
    process_memory_refresh(heap->memory);
    if (!script->name || (v8_is_pointer(source) && !v8_type_of(heap, source)) ||
        v8_field(heap, object, name_field) != name ||
        v8_field(heap, object, SCRIPT_SOURCE) != source) {
        script_destroy(script);
        return NULL;
    }
    turn_url_into_path(script->name);
    return script;
}

static bool follows_deaths(const struct v8_scripts *scripts, size_t index)
{
    size_t dead_count = 0;
    for (size_t i = index - MIN(index, NEIGHBOURS); i < index; i++)
        dead_count += !v8_is_pointer(scripts->listed.items[i]);
    return dead_count >= NEIGHBOURS / 2;
}

static bool is_listed(const struct v8_scripts *scripts, uint64_t object)
{
    for (size_t i = scripts->listed.count; i--;)
        if (scripts->listed.items[i] == object)
            return !scripts->shuns_successors || !follows_deaths(scripts, i);
    return false;
}

struct v8_script *v8_scripts_find(struct v8_scripts *scripts, uint64_t object)
{
    int32_t id = script_id(scripts->heap, object);
    /* The objects of a dead script are reused one by one, and meanwhile seem to hang together. */
    if (id < 0 || (scripts->list_slot && !is_listed(scripts, object)))
        return NULL;
    struct v8_script *script = map_get_pointer(&scripts->by_id, id);
    if (!script && (script = script_read(scripts->heap, object, id)))
        map_set_pointer(&scripts->by_id, id, script);
    return script;
}

void v8_scripts_forget(struct v8_scripts *scripts)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&scripts->by_id, &position));)
        script_destroy(map_entry_pointer(entry));
    map_deinit(&scripts->by_id);
}

void v8_scripts_deinit(struct v8_scripts *scripts)
{
    v8_scripts_forget(scripts);
    vector_free(&scripts->listed);
}

uint32_t v8_script_line(const struct v8_script *script, uint32_t position)
{
    if (!script->has_lines)
        return 0;
    int64_t line =
        (int64_t)vector_rank(&script->later_lines, start, position) + 1 + script->line_offset;
    return line > 0 && line <= INT32_MAX ? line : 0;
}
