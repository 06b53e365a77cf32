#include "config/heap_config.h"

#include "engine/settings.h"

#define MALLOC_HEAP "libc.malloc"

/* The last three are accepted as they say what always holds here. */
const struct field_spec heap_config_fields[] = {
    {"sampling_interval_bytes", TYPE_UINT64},
    {"heaps", TYPE_STRING, .is_repeated = true},
    {"heap_sampling_intervals", TYPE_UINT64, .is_repeated = true},
    {"process_cmdline", TYPE_STRING, .is_repeated = true},
    {"pid", TYPE_UINT64, .is_repeated = true},
    {"all", TYPE_BOOL},
    {"no_startup", TYPE_BOOL},
    {"no_running", TYPE_BOOL},
    {"block_client", TYPE_BOOL},
    {"dump_at_max", TYPE_BOOL},
    {0}};

const struct text_field *heap_config_obstacle(const struct text_field *settings)
{
    if (field_number(field_in(settings, "all")))
        return field_in(settings, "all");
    if (field_number(field_in(settings, "no_startup")))
        return field_in(settings, "no_startup");
    field_each (heap, settings, "heaps")
        if (strcmp(heap->text, MALLOC_HEAP) == 0)
            return NULL;
    return field_in(settings, "heaps");
}

struct error *heap_config_refusal(const struct text_field *obstacle)
{
    return text_proto_error(obstacle->position,
                            "the data source " HEAP_SOURCE_NAME " is skipped for its '%s': Sonde "
                            "samples " MALLOC_HEAP ", in a command or with -p",
                            obstacle->name);
}

/* A heap's own interval is at the heap's place in their lists. */
static const struct text_field *find_interval(const struct text_field *settings)
{
    const struct text_field *own = field_in(settings, "heap_sampling_intervals");
    for (const struct text_field *heap = field_in(settings, "heaps"); heap && own;
         heap = field_again(heap), own = field_again(own))
        if (strcmp(heap->text, MALLOC_HEAP) == 0)
            return own;
    return field_in(settings, "sampling_interval_bytes");
}

struct error *heap_config_read(const struct text_field *settings, struct heap_config *out)
{
    const struct text_field *interval = find_interval(settings);
    if (field_number(interval) > LARGEST_HEAP_INTERVAL)
        return text_proto_error(interval->value_position, "%s is at most %d", interval->name,
                                LARGEST_HEAP_INTERVAL);
    out->interval = field_number(interval) ?: DEFAULT_HEAP_INTERVAL;
    field_each (cmdline, settings, "process_cmdline")
        vector_push(&out->scope.cmdlines, cmdline->text);
    field_each (pid, settings, "pid")
        vector_push(&out->scope.pids, MIN(field_number(pid), INT32_MAX));
    return NULL;
}
