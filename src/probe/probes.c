#include "probe/probes.h"

#include "base/strings.h"
#include "base/text.h"
#include "elf/usdt.h"
#include "perf/event_fit.h"
#include "perf/pmu.h"
#include "probe/instructions.h"
#include "probe/probed_functions.h"

#include <errno.h>
#include <time.h>

enum { SEMAPHORE_SHIFT = 32, MAX_PROBES = 256, MAX_LISTED = 6 };

/* 0 unless the file holds it. */
static uint64_t file_offset_of(const struct image *image, uint64_t address)
{
    struct span bytes = image_bytes_at(image, address);
    return bytes.size ? (uint64_t)(bytes.bytes - image->bytes.bytes) : 0;
}

static struct error *add_probe(struct probes *probes, const struct probed_file *file,
                               uint64_t address, const char *name, struct event_list *events)
{
    int64_t type = file_read_number(PMU_DIRECTORY "/uprobe/type", -1);
    if (type < 0)
        return error_new(
            "this kernel has no uprobe PMU, which takes Linux 4.17 and CONFIG_UPROBE_EVENTS");
    if (!instruction_takes_probe(file->binary->image, address))
        return error_new("the kernel cannot probe that instruction of %s", file->binary->path);
    if (events->count >= MAX_PROBES)
        return error_new("it takes more than %d probes", MAX_PROBES);
    probes->pmu_type = type;
    vector_push(events, (struct event_spec){
                            .name = string_copy(name),
                            .attr = {.type = type,
                                     .config1 = (uintptr_t)file->kernel_path,
                                     .config2 = file_offset_of(file->binary->image, address),
                                     .exclude_kernel = true},
                            .has_modifiers = true,
                            .is_probe = true});
    return NULL;
}

static struct error *add_uprobe(struct probes *probes, const char *name, struct event_list *events)
{
    OWNED_VECTOR probed_function_list functions = {0};
    const char *function_name;
    TRY(probed_functions_find(&probes->files, name + strlen(UPROBE_PREFIX), &function_name,
                              &functions));
    vector_each (function, &functions)
        TRY(add_probe(probes, function->file, function->symbol->address, name, events));
    return NULL;
}

/* @p wanted is PROVIDER:NAME, in which perf and SystemTap write "-" for a header's "__". */
static bool is_site_called(const struct usdt_site *site, const char *wanted)
{
    OWNED_MEMORY char *own = string_format("%s:%s", site->provider, site->name);
    const char *at = own;
    for (; *wanted && (*at == *wanted || (*wanted == '-' && text_starts_with(at, "__"))); wanted++)
        at += *at == *wanted ? 1 : 2;
    return !*at && !*wanted;
}

/* @p others gets the names of the probes that are not wanted. */
static struct error *add_sites(struct probes *probes, const probed_file_list *files,
                               const char *name, const char *wanted, struct event_list *events,
                               struct strings *others)
{
    vector_each (file, files) {
        struct image *image = (*file)->binary->image;
        OWNED_VECTOR usdt_sites sites = usdt_list(image);
        vector_each (site, &sites) {
            if (!is_site_called(site, wanted)) {
                OWNED_MEMORY char *other = string_format("%s:%s", site->provider, site->name);
                strings_intern(others, other);
                continue;
            }
            TRY(add_probe(probes, *file, site->address, name, events));
            struct event_spec *event = &events->items[events->count - 1];
            event->format = usdt_arguments_parse(site->arguments, image->machine,
                                                 vector_at(&probes->arguments, events->count - 1));
            /* The kernel counts the semaphore up, and down again when the descriptor is closed. */
            if (site->semaphore)
                event->attr.config = file_offset_of(image, site->semaphore) << SEMAPHORE_SHIFT;
        }
    }
    return NULL;
}

static struct error *add_usdt(struct probes *probes, const char *name, struct event_list *events)
{
    const char *text = name + strlen(USDT_PREFIX), *last = strrchr(text, ':');
    if (!last)
        return error_usage("it is not usdt:PROVIDER:NAME or usdt:FILE:PROVIDER:NAME");
    const char *separator = memrchr(text, ':', last - text),
               *wanted = separator ? separator + 1 : text;
    OWNED_VECTOR probed_file_list named = {0};
    OWNED_MEMORY char *path =
        separator ? string_format("%.*s", (int)(separator - text), text) : NULL;
    if (path)
        TRY(probed_files_named(&probes->files, path, &named));
    SCOPED(strings) struct strings others = {0};
    size_t first = events->count;
    TRY(add_sites(probes, path ? &named : probed_files_programs(&probes->files), name, wanted,
                  events, &others));
    if (events->count == first && !path)
        TRY(add_sites(probes, probed_files_libraries(&probes->files), name, wanted, events,
                      &others));
    if (events->count > first)
        return NULL;
    SCOPED(buffer) struct buffer known = {0};
    for (size_t i = 0; i < MIN(others.texts.count, MAX_LISTED); i++)
        buffer_put_format(&known, "%s%s", i ? ", " : "; there is ", others.texts.items[i]);
    return error_new("there is no probe %s in %s%s%s", wanted,
                     path ?: "the target or its libraries", buffer_text(&known),
                     others.texts.count > MAX_LISTED ? ", and more that 'readelf -n' lists" : "");
}

struct error *probes_add_event(struct probes *probes, const char *name, struct event_list *events)
{
    return error_wrap(
        (text_starts_with(name, USDT_PREFIX) ? add_usdt : add_uprobe)(probes, name, events),
        "-e %s", name);
}

static struct error *add_timing(struct probes *probes, const probed_function_list *functions,
                                const struct probed_file *file, struct event_list *events)
{
    OWNED_VECTOR call_point_list points = {0};
    struct go_function in_go;
    bool is_go = false;
    vector_each (function, functions) {
        if (function->file != file)
            continue;
        TRY(error_wrap(call_points_add(file->binary, function->symbol, &points), "cannot time it"));
        is_go |= go_table_find(binary_go_table(file->binary), function->symbol->address, &in_go);
    }
    uint32_t kind = probes->span_names.count - 1;
    OWNED_MEMORY char *name = string_format("a probe of %s", probes->span_names.items[kind]);
    vector_each (point, &points) {
        *vector_at(&probes->timing, events->count) =
            (struct timing_probe){.point = *point, .kind = kind, .is_go = is_go};
        TRY(add_probe(probes, file, point->address, name, events));
    }
    return NULL;
}

struct error *probes_add_span(struct probes *probes, const char *function,
                              struct event_list *events)
{
    OWNED_VECTOR probed_function_list functions = {0};
    const char *name;
    TRY(probed_functions_find(&probes->files, function, &name, &functions));
    vector_each (earlier, &probes->span_names)
        if (strcmp(*earlier, name) == 0)
            return error_usage("it is given twice");
    vector_push(&probes->span_names, name);
    /* Those of one file are next to each other. */
    vector_each (found, &functions)
        if (found == functions.items || found->file != found[-1].file)
            TRY(add_timing(probes, &functions, found->file, events));
    return NULL;
}

/* Only one is tried, since the kernel takes long to remove a probe. */
struct error *probes_fit(struct event_list *events, size_t first)
{
    OWNED(error) struct error *error = event_fit(&events->items[first]);
    if (error && (error->code == EACCES || error->code == EPERM))
        return error_new(
            "a uprobe takes root, or the capability CAP_SYS_ADMIN; without privilege, have the "
            "program write down its spans, and read them with --markers");
    int clock = events->items[first].attr.clockid;
    if (error && error->code == EINVAL && clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_RAW)
        return error_new(
            "a probe cannot be stamped with this clock: use --clockid monotonic or monotonic_raw");
    for (size_t at = first; at < events->count; at++)
        events->items[at].attr.read_format = events->items[first].attr.read_format;
    return MOVE(error);
}

struct error *probes_make_inheritable(struct probes *probes, struct event_list *events)
{
    vector_each (event, events) {
        if (!event->is_probe)
            continue;
        if (!probes->named)
            TRY(error_wrap(named_probes_create(&probes->named),
                           "a probe cannot follow new threads and children, so it needs "
                           "--no-inherit"));
        struct perf_event_attr *attr = &event->attr;
        uint64_t id;
        TRY(error_wrap(named_probes_add(probes->named, (const char *)(uintptr_t)attr->config1,
                                        attr->config2, attr->config >> SEMAPHORE_SHIFT, &id),
                       "%s", event->name));
        attr->type = PERF_TYPE_TRACEPOINT;
        attr->config = id;
        attr->config1 = attr->config2 = 0;
    }
    return NULL;
}

void probes_deinit(struct probes *probes)
{
    named_probes_destroy(probes->named);
    probed_files_deinit(&probes->files);
    vector_free(&probes->span_names);
    vector_free(&probes->timing);
    vector_each (arguments, &probes->arguments)
        vector_free(arguments);
    vector_free(&probes->arguments);
}
