/* A perf.data in file mode, with call chains of process addresses. Its readers look up the names.
 */
#include "base/sort.h"
#include "export/command_line.h"
#include "export/perf_addresses.h"
#include "export/perf_layout.h"
#include "export/tools.h"
#include "import/perf_types.h"

#include <limits.h>
#include <linux/perf_event.h>
#include <sys/mman.h>

/* A record's size has 16 bits. */
enum { MAX_CHAIN_ENTRIES = 8180, MAX_COMM = 128, MAX_SYMBOL = 256, ROUND_BYTES = 1 << 20 };

enum item_kind { ITEM_SAMPLE, ITEM_CHANGE, ITEM_LOSS };

/* What becomes a record. Records are large, and the header that precedes them has their size. */
struct item {
    uint64_t time_ns;
    uint64_t amount; /* a period, a count of lost samples, or an index of `changes` */
    uint32_t repeats;
    event_id event;
    thread_id thread;
    stack_id stack;
    int32_t cpu;
    uint8_t kind;
};

struct perf_export {
    struct exporter exporter;
    const struct export_context *context;
    VECTOR(struct item) items;
    VECTOR(struct change) changes; /* `cmdline` becomes the name of the process's next sample */
    uint64_t repeats;
};

/* One pass over the items. */
struct perf_writer {
    const struct perf_export *source;
    const struct perf_layout *layout;
    const struct profile *profile;
    FILE *file; /* NULL to measure only */
    uint64_t size;
    struct buffer out;
    struct perf_addresses addresses;
    struct map names_by_tid; /* as last written: the pid and the name, plus one */
};

static void writer_deinit(struct perf_writer *writer)
{
    buffer_deinit(&writer->out);
    perf_addresses_deinit(&writer->addresses);
    map_deinit(&writer->names_by_tid);
}

static void put_pair(struct buffer *out, uint32_t first, uint32_t second)
{
    buffer_put_uint(out, map_key(second, first), 8);
}

/* Every record but a sample ends in its thread, time, CPU and event. */
static void end_record(struct perf_writer *writer, size_t start, int32_t pid, int32_t tid,
                       const struct item *item)
{
    put_pair(&writer->out, pid, tid);
    buffer_put_uint(&writer->out, item->time_ns, 8);
    if (writer->layout->has_cpus)
        buffer_put_uint(&writer->out, MAX(item->cpu, 0), 8);
    buffer_put_uint(&writer->out, writer->layout->events.items[0] + 1, 8);
    perf_record_end(&writer->out, start);
}

static void put_comm(struct perf_writer *writer, const struct item *item, int32_t pid, int32_t tid,
                     string_id name, bool is_exec)
{
    uint64_t named = map_key(pid, name) + 1;
    if (!is_exec && map_get(&writer->names_by_tid, (uint32_t)tid) == named)
        return;
    map_set(&writer->names_by_tid, (uint32_t)tid, named);
    size_t start =
        perf_record_begin(&writer->out, PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    put_pair(&writer->out, pid, tid);
    perf_put_text(&writer->out, profile_text(writer->profile, name), MAX_COMM);
    end_record(writer, start, pid, tid, item);
}

static void put_map(struct perf_writer *writer, const struct item *item, const struct change *map)
{
    const struct module *module = &writer->profile->modules.items[map->module];
    struct build_id id = build_id_parse(profile_text(writer->profile, module->build_id));
    bool is_kernel = module->kind == BINARY_KERNEL;
    struct buffer *out = &writer->out;
    size_t start = perf_record_begin(out, PERF_RECORD_MMAP2,
                                     (is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                                         (id.size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0));
    put_pair(out, map->pid, map->pid);
    buffer_put(out, (uint64_t[]){map->start, map->size, map->file_offset}, 3 * sizeof(uint64_t));
    buffer_put_uint(out, MIN(id.size, PERF_BUILD_ID_SIZE), 4);
    buffer_put(out, id.bytes, PERF_BUILD_ID_SIZE);
    put_pair(out, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    /* Without a build id, perf would take the file that Sonde knows to be another. */
    bool is_replaced = module->problem == BINARY_MISMATCH && !id.size;
    OWNED_MEMORY char *path = string_format("%s%s", profile_text(writer->profile, module->path),
                                            is_kernel     ? "_text"
                                            : is_replaced ? " (deleted)"
                                                          : "");
    perf_put_text(out, path, PATH_MAX);
    end_record(writer, start, map->pid, map->pid, item);
}

static void put_task(struct perf_writer *writer, const struct item *item, uint32_t type,
                     const struct change *change)
{
    size_t start = perf_record_begin(&writer->out, type, 0);
    put_pair(&writer->out, change->pid, change->parent_pid);
    put_pair(&writer->out, change->pid, change->parent_pid);
    buffer_put_uint(&writer->out, item->time_ns, 8);
    end_record(writer, start, change->pid, change->pid, item);
    map_set(&writer->names_by_tid, (uint32_t)change->pid, 0);
}

static void put_change(struct perf_writer *writer, const struct item *item)
{
    const struct change *change = &writer->source->changes.items[item->amount];
    perf_addresses_apply(&writer->addresses, change);
    if (change->kind == CHANGE_MAP)
        put_map(writer, item, change);
    else if (change->kind == CHANGE_FORK)
        put_task(writer, item, PERF_RECORD_FORK, change);
    else if (change->kind == CHANGE_EXEC)
        put_comm(writer, item, change->pid, change->pid, change->cmdline, true);
    /* Readers drop a process at its exit, after which it can still be sampled. */
    else if (change->kind == CHANGE_EXIT && !change->cmdline)
        put_task(writer, item, PERF_RECORD_EXIT, change);
}

/* Returns the number of entries. */
static uint64_t put_chain(struct perf_writer *writer, const struct maps *maps, stack_id stack)
{
    const struct profile *profile = writer->profile;
    uint64_t count = 0, context = 0;
    for (; stack && count < MAX_CHAIN_ENTRIES - 1; stack = profile->stacks.items[stack].caller) {
        frame_id frame = profile->stacks.items[stack].frame;
        uint64_t own =
            perf_addresses_is_kernel(profile, frame) ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
        if (own != context) {
            buffer_put_uint(&writer->out, context = own, 8);
            count++;
        }
        buffer_put_uint(&writer->out,
                        writer->file ? perf_addresses_of_frame(&writer->addresses, maps, frame) : 0,
                        8);
        count++;
    }
    return count;
}

static void put_sample(struct perf_writer *writer, const struct item *item, uint64_t period)
{
    const struct profile *profile = writer->profile;
    struct thread thread = profile->threads.items[item->thread];
    /* Readers leave out thread 0, which is the idle one. */
    bool has_ids = item->thread && thread.pid >= 0;
    if (!has_ids)
        thread.pid = thread.tid = 1;
    if (thread.pid != thread.tid && thread.process_name)
        put_comm(writer, item, thread.pid, thread.pid, thread.process_name, false);
    /* An empty name is written too, or readers would keep the one before it. */
    if (has_ids || thread.comm)
        put_comm(writer, item, thread.pid, thread.tid, thread.comm, false);

    const struct maps *maps = perf_addresses_of_process(&writer->addresses, thread.pid);
    frame_id leaf = profile->stacks.items[item->stack].frame;
    struct buffer *out = &writer->out;
    size_t start = perf_record_begin(
        out, PERF_RECORD_SAMPLE,
        perf_addresses_is_kernel(profile, leaf) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    buffer_put_uint(out, item->event + 1, 8);
    buffer_put_uint(out, perf_addresses_of_frame(&writer->addresses, maps, leaf), 8);
    put_pair(out, thread.pid, thread.tid);
    buffer_put_uint(out, item->time_ns, 8);
    if (writer->layout->has_cpus)
        buffer_put_uint(out, item->cpu, 8);
    buffer_put_uint(out, period, 8);
    if (writer->layout->has_chains) {
        size_t count_at = out->count;
        buffer_put_uint(out, 0, 8);
        uint64_t count = put_chain(writer, maps, item->stack);
        memcpy(out->items + count_at, &count, sizeof count);
    }
    perf_record_end(out, start);
}

static void put_loss(struct perf_writer *writer, const struct item *item, uint32_t type)
{
    size_t start = perf_record_begin(&writer->out, type, 0);
    if (type == PERF_RECORD_LOST)
        buffer_put_uint(&writer->out, writer->layout->events.items[0] + 1, 8);
    buffer_put_uint(&writer->out, item->amount, 8);
    end_record(writer, start, -1, -1, item);
}

static void put_symbol(struct perf_writer *writer, routine_id routine)
{
    size_t start = perf_record_begin(&writer->out, PERF_RECORD_KSYMBOL, 0);
    buffer_put_uint(&writer->out, perf_addresses_of_routine(routine), 8);
    put_pair(&writer->out, MADE_UP_FUNCTION_SIZE, 0);
    perf_put_text(&writer->out, names_label(writer->addresses.names, routine), MAX_SYMBOL);
    end_record(writer, start, -1, -1, &(struct item){0});
}

/* perf proves that a kernel is the right one by its build id. Other names go in as records. */
static void put_kernel(struct perf_writer *writer)
{
    struct perf_addresses *addresses = &writer->addresses;
    OWNED_VECTOR VECTOR(bool) needs_symbol = {0};
    struct change core = {
        .pid = -1, .start = MADE_UP_KERNEL_START, .file_offset = MADE_UP_KERNEL_START};
    for (frame_id id = 1; id < writer->profile->frames.count; id++) {
        uint64_t offset;
        if (!perf_addresses_is_kernel(writer->profile, id))
            continue;
        if (perf_addresses_in_image(addresses, id, &offset))
            core.size = MAX(core.size, offset + 2);
        else
            *vector_at(&needs_symbol, perf_addresses_routine(addresses, id)) = true;
    }
    core.module = addresses->kernel;
    if (core.module)
        put_map(writer, &(struct item){0}, &core);
    for (routine_id id = 0; id < needs_symbol.count; id++)
        if (needs_symbol.items[id] && names_routine(addresses->names, id)->name)
            put_symbol(writer, id);
}

static void finish_round(struct perf_writer *writer)
{
    perf_record_end(&writer->out, perf_record_begin(&writer->out, TOOL_FINISHED_ROUND, 0));
    if (writer->file)
        fwrite(writer->out.items, 1, writer->out.count, writer->file);
    writer->size += writer->out.count;
    writer->out.count = 0;
}

/* Returns their size. */
static uint64_t write_records(const struct perf_export *source, const struct perf_layout *layout,
                              FILE *file)
{
    const struct profile *profile = layout->profile;
    SCOPED(writer)
    struct perf_writer writer = {
        .source = source,
        .layout = layout,
        .profile = profile,
        .file = file,
        .addresses = {.profile = profile, .names = source->context->names}};
    put_kernel(&writer);
    vector_each (item, &source->items) {
        for (uint32_t i = 0; i <= item->repeats; i++) {
            if (item->kind == ITEM_SAMPLE)
                put_sample(&writer, item,
                           export_share_of_period(item->amount, item->repeats + 1, i));
            else if (item->kind == ITEM_CHANGE)
                put_change(&writer, item);
            else
                put_loss(&writer, item, PERF_RECORD_LOST);
            if (writer.out.count >= ROUND_BYTES)
                finish_round(&writer);
        }
    }
    /* `perf report` shows only this total, with which perf ends its own files. */
    if (profile_lost_samples(profile))
        put_loss(&writer, &(struct item){.amount = profile_lost_samples(profile)},
                 PERF_RECORD_LOST_SAMPLES);
    finish_round(&writer);
    return writer.size;
}

static void name_changes(struct perf_export *source)
{
    SCOPED(map) struct map names_by_pid = {0};
    for (size_t i = source->items.count; i--;) {
        const struct item *item = &source->items.items[i];
        if (item->kind == ITEM_SAMPLE) {
            const struct thread *thread = &source->context->profile->threads.items[item->thread];
            map_set(&names_by_pid, (uint32_t)thread->pid, thread->process_name);
        } else if (item->kind == ITEM_CHANGE) {
            struct change *change = &source->changes.items[item->amount];
            change->cmdline = map_get(&names_by_pid, (uint32_t)change->pid);
            if (change->kind == CHANGE_FORK)
                map_set(&names_by_pid, (uint32_t)change->pid, 0);
        }
    }
}

/* Only events with samples: samply reads the first one alone. */
static void survey_samples(const struct perf_export *source, struct perf_layout *layout)
{
    OWNED_VECTOR VECTOR(bool) is_sampled = {0};
    vector_each (item, &source->items) {
        if (item->kind != ITEM_SAMPLE)
            continue;
        *vector_at(&is_sampled, item->event) = true;
        layout->has_cpus &= item->cpu >= 0;
        layout->cpu_count = MAX(layout->cpu_count, (uint32_t)item->cpu + 1);
        layout->first_ns = layout->first_ns ? layout->first_ns : item->time_ns;
        layout->last_ns = item->time_ns;
    }
    for (event_id id = 0; id < is_sampled.count; id++)
        if (is_sampled.items[id])
            vector_push(&layout->events, id);
    if (!layout->events.count)
        vector_push(&layout->events, layout->profile->events.count > 1);
}

static struct error *write_perf(struct exporter *exporter, FILE *out)
{
    struct perf_export *source = (struct perf_export *)exporter;
    TRY(export_check_repeats(source->repeats));
    sort_by_leading_key(source->items.items, source->items.count, sizeof(struct item));
    name_changes(source);
    struct perf_layout layout = {.profile = source->context->profile,
                                 .command = export_command_line(source->context),
                                 .has_cpus = true,
                                 .has_chains = !source->context->no_callchain};
    survey_samples(source, &layout);

    SCOPED(buffer) struct buffer head = {0}, tail = {0};
    uint64_t data_size = write_records(source, &layout, NULL);
    perf_layout_put_head(&layout, data_size, &head);
    perf_layout_put_tail(&layout, head.count + data_size, &tail);
    fwrite(head.items, 1, head.count, out);
    write_records(source, &layout, out);
    fwrite(tail.items, 1, tail.count, out);
    vector_free(&layout.events);
    return NULL;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct perf_export *source = context;
    source->repeats += MIN(sample->repeats, EXPORT_MAX_REPEATS + 1);
    vector_push(&source->items, (struct item){.time_ns = sample->time_ns,
                                              .amount = sample->period,
                                              .repeats = sample->repeats,
                                              .event = sample->event,
                                              .thread = sample->thread,
                                              .stack = sample->stack,
                                              .cpu = sample->cpu,
                                              .kind = ITEM_SAMPLE});
}

static void add_change(void *context, const struct change *change)
{
    struct perf_export *source = context;
    vector_push(&source->items, (struct item){.time_ns = change->time_ns,
                                              .amount = source->changes.count,
                                              .kind = ITEM_CHANGE});
    vector_push(&source->changes, *change);
}

static void add_loss(void *context, const struct loss *loss)
{
    if (export_is_lost_sample(loss))
        vector_push(&((struct perf_export *)context)->items, (struct item){.time_ns = loss->time_ns,
                                                                           .amount = loss->count,
                                                                           .cpu = loss->cpu,
                                                                           .kind = ITEM_LOSS});
}

static void destroy(struct exporter *exporter)
{
    vector_free(&((struct perf_export *)exporter)->items);
    vector_free(&((struct perf_export *)exporter)->changes);
    free(exporter);
}

struct exporter *perf_export_create(const struct export_context *context)
{
    struct perf_export *source = NEW(struct perf_export);
    *source = (struct perf_export){.exporter = {.sink = {.context = source,
                                                         .sample = add_sample,
                                                         .change = add_change,
                                                         .loss = add_loss,
                                                         .needs_one_clock = true},
                                                .write = write_perf,
                                                .destroy = destroy},
                                   .context = context};
    return &source->exporter;
}
