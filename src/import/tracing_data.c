#include "import/tracing_data.h"

#define MAGIC "\027\010Dtracing"

static struct span take_file(struct cursor *cursor)
{
    return cursor_take(cursor, cursor_u64(cursor));
}

static void add_group(struct tracing_data *data, const char *group, struct cursor *cursor)
{
    for (uint32_t count = cursor_u32(cursor); count && cursor->left; count--) {
        struct trace_format *format = trace_format_create(take_file(cursor));
        if (!format->name || tracing_data_find(data, format->id)) {
            trace_format_destroy(format);
            continue;
        }
        OWNED_MEMORY char *name = format->name;
        format->name = string_format("%s:%s", group, name);
        map_set_pointer(&data->formats_by_id, format->id, format);
    }
}

void tracing_data_add(struct tracing_data *data, struct span bytes)
{
    if (!span_starts_with(bytes, MAGIC, strlen(MAGIC)))
        return;
    struct cursor cursor = cursor_over(span_from(bytes, strlen(MAGIC)));
    cursor_string(&cursor);          /* the version */
    cursor_take(&cursor, 1 + 1 + 4); /* the byte order, and the sizes of a long and a page */
    for (int header = 0; header < 2; header++) { /* those of a ring's pages and of its events */
        cursor_string(&cursor);
        take_file(&cursor);
    }
    add_group(data, "ftrace", &cursor);
    for (uint32_t count = cursor_u32(&cursor); count && cursor.left; count--)
        add_group(data, cursor_string(&cursor), &cursor);
}

const struct trace_format *tracing_data_find(const struct tracing_data *data, uint64_t id)
{
    return map_get_pointer(&data->formats_by_id, id);
}

void tracing_data_deinit(struct tracing_data *data)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&data->formats_by_id, &position));)
        trace_format_destroy(map_entry_pointer(entry));
    map_deinit(&data->formats_by_id);
}
