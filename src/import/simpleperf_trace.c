#include "import/simpleperf_trace.h"

#include "base/text.h"
#include "binary/kallsyms.h"
#include "import/art_frames.h"
#include "import/protobuf_fields.h"
#include "perf/event_names.h"
#include "profile/perf_event.h"

#define MAGIC "SIMPLEPERF"

enum { TRACE_VERSION = 1, MAX_EVENTS = 16384, MAX_FRAMES = 100000 };

/* The numbers of the fields in simpleperf's cmd_report_sample.proto. */
enum { TRACE_SAMPLE = 1, TRACE_LOST, TRACE_FILE, TRACE_THREAD, TRACE_META, TRACE_SWITCH };
enum { SAMPLE_TIME = 1, SAMPLE_TID, SAMPLE_ENTRY, SAMPLE_PERIOD, SAMPLE_EVENT, SAMPLE_FIELDS };
enum { ENTRY_ADDRESS = 1, ENTRY_FILE, ENTRY_SYMBOL, ENTRY_EXECUTION, ENTRY_FIELDS };
enum { EXECUTION_INTERPRETED = 1, EXECUTION_JIT };
enum { LOST_COUNT = 2 };
enum { FILE_ID = 1, FILE_PATH, FILE_SYMBOL, FILE_MANGLED_SYMBOL };
enum { THREAD_TID = 1, THREAD_PID, THREAD_NAME };
enum { META_EVENT = 1, META_PACKAGE, META_APP_TYPE, META_SDK, META_BUILD_TYPE, META_OFF_CPU };
enum { SWITCH_IS_IN = 1, SWITCH_TIME, SWITCH_TID };
enum { MAX_FIELDS = META_OFF_CPU + 1 };

struct trace_file {
    string_id path;
    VECTOR(string_id) symbols;
};

/* A sample, or a thread's return to a CPU. */
struct moment {
    uint64_t time_ns, until_next_ns; /* of its thread */
    struct span message;
    int32_t tid;
    bool is_sample;
};

/* Files and threads come last, and samples out of order, so all is listed before any is read. */
struct trace {
    struct profile *profile;
    struct art_frames art;
    VECTOR(struct moment) moments;
    VECTOR(struct trace_file) files;
    struct map files_by_id; /* to one more than the index */
    VECTOR(struct thread) threads;
    struct map threads_by_tid; /* likewise */
    VECTOR(event_id) events;
    VECTOR(frame_id) frames;
    uint64_t lost;
};

static void trace_deinit(struct trace *trace)
{
    art_frames_deinit(&trace->art);
    vector_free(&trace->moments);
    vector_each (file, &trace->files)
        vector_free(&file->symbols);
    vector_free(&trace->files);
    map_deinit(&trace->files_by_id);
    vector_free(&trace->threads);
    map_deinit(&trace->threads_by_tid);
    vector_free(&trace->events);
    vector_free(&trace->frames);
}

bool simpleperf_trace_recognise(struct span bytes)
{
    /* The version's upper byte tells it from text. */
    return span_starts_with(bytes, MAGIC, strlen(MAGIC)) &&
           span_starts_with(span_from(bytes, strlen(MAGIC) + 1), "", 1);
}

static string_id intern(struct trace *trace, struct span text)
{
    return text.size
               ? strings_intern_sized(&trace->profile->strings, (const char *)text.bytes, text.size)
               : 0;
}

static void read_file(struct trace *trace, struct span bytes, const struct protobuf_field *fields)
{
    struct trace_file file = {.path = intern(trace, fields[FILE_PATH].bytes)};
    uint64_t wanted = fields[FILE_MANGLED_SYMBOL].number ?: FILE_SYMBOL;
    struct cursor message = cursor_over(bytes);
    for (struct protobuf_field field; protobuf_next_field(&message, &field);)
        if (field.number == wanted)
            vector_push(&file.symbols, intern(trace, field.bytes));
    vector_push(&trace->files, file);
    map_set(&trace->files_by_id, fields[FILE_ID].value, trace->files.count);
}

/* Only its name is known. */
static struct event describe_event(struct trace *trace, const char *name, bool has_off_cpu,
                                   uint32_t position)
{
    OWNED_MEMORY char *plain = string_copy(name);
    plain[strcspn(plain, ":")] = 0;
    struct perf_event_attr attr = {0};
    if (!event_name_find(plain, &attr))
        attr = (struct perf_event_attr){.type = strchr(name, ':') ? PERF_TYPE_TRACEPOINT
                                                                  : PERF_TYPE_RAW};
    struct event event = event_from_attr(trace->profile, name, &attr, position);
    if (has_off_cpu && strcmp(name, "sched:sched_switch") == 0)
        event.flags |= EVENT_OFF_CPU | EVENT_COUNTS_TIME | EVENT_STAMPED_AT_START;
    return event;
}

static void read_meta(struct trace *trace, struct span bytes, const struct protobuf_field *fields)
{
    static const char *const keys[MAX_FIELDS] = {[META_PACKAGE] = "app_package_name",
                                                 [META_APP_TYPE] = "app_type",
                                                 [META_SDK] = "android_sdk_version",
                                                 [META_BUILD_TYPE] = "android_build_type"};
    struct profile *profile = trace->profile;
    struct cursor message = cursor_over(bytes);
    for (struct protobuf_field field; protobuf_next_field(&message, &field);) {
        const char *text = profile_text(profile, intern(trace, field.bytes));
        if (field.number == META_EVENT && trace->events.count < MAX_EVENTS) {
            struct event event =
                describe_event(trace, text, fields[META_OFF_CPU].value, trace->events.count);
            profile_intern_events(profile, &event, 1, vector_at(&trace->events, event.position));
        } else if (field.number < MAX_FIELDS && keys[field.number]) {
            profile_set_property(profile, keys[field.number], text);
        }
    }
}

static bool list_record(struct trace *trace, struct span bytes)
{
    struct cursor message = cursor_over(bytes);
    struct protobuf_field record, fields[MAX_FIELDS] = {0};
    if (!protobuf_next_field(&message, &record) ||
        !protobuf_read_fields(record.bytes, fields, MAX_FIELDS))
        return false;
    if (record.number == TRACE_SAMPLE) {
        vector_push(&trace->moments, (struct moment){.time_ns = fields[SAMPLE_TIME].value,
                                                     .tid = fields[SAMPLE_TID].value,
                                                     .message = record.bytes,
                                                     .is_sample = true});
    } else if (record.number == TRACE_SWITCH && fields[SWITCH_IS_IN].value) {
        vector_push(&trace->moments, (struct moment){.time_ns = fields[SWITCH_TIME].value,
                                                     .tid = fields[SWITCH_TID].value,
                                                     .message = record.bytes});
    } else if (record.number == TRACE_THREAD) {
        vector_push(&trace->threads,
                    (struct thread){.pid = fields[THREAD_PID].value,
                                    .tid = fields[THREAD_TID].value,
                                    .comm = intern(trace, fields[THREAD_NAME].bytes)});
        map_set(&trace->threads_by_tid, (uint32_t)fields[THREAD_TID].value, trace->threads.count);
    } else if (record.number == TRACE_FILE) {
        read_file(trace, record.bytes, fields);
    } else if (record.number == TRACE_META) {
        read_meta(trace, record.bytes, fields);
    } else if (record.number == TRACE_LOST) {
        trace->lost = fields[LOST_COUNT].value;
    }
    return true;
}

static void list_records(struct trace *trace, struct cursor rest, struct span all, const char *path)
{
    struct profile *profile = trace->profile;
    for (uint32_t size; (size = cursor_u32(&rest));) {
        size_t offset = all.size - rest.left - sizeof size;
        struct span record = cursor_take(&rest, size);
        if (rest.failed || list_record(trace, record))
            continue;
        if (!profile->damage)
            profile->damage = string_format(
                "%s is damaged at offset %zu: a record is no protobuf message", path, offset);
        return;
    }
    profile->interrupted |= rest.failed;
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->message.bytes, b->message.bytes);
}

static void order_moments(struct trace *trace)
{
    vector_sort(&trace->moments, compare_moments);
    SCOPED(map) struct map latest = {0};
    vector_each (moment, &trace->moments) {
        struct moment *before = map_get_pointer(&latest, (uint32_t)moment->tid);
        if (before)
            before->until_next_ns = moment->time_ns - before->time_ns;
        map_set_pointer(&latest, (uint32_t)moment->tid, moment);
    }
}

static thread_id intern_thread(struct trace *trace, int32_t tid)
{
    uint64_t known = map_get(&trace->threads_by_tid, (uint32_t)tid);
    struct thread thread =
        known ? trace->threads.items[known - 1] : (struct thread){.pid = -1, .tid = tid};
    uint64_t leader = map_get(&trace->threads_by_tid, (uint32_t)thread.pid);
    thread.process_name = leader ? trace->threads.items[leader - 1].comm : 0;
    return row_set_intern(&trace->profile->threads, thread);
}

static frame_id intern_frame(struct trace *trace, struct span entry, bool is_call)
{
    struct profile *profile = trace->profile;
    struct protobuf_field fields[ENTRY_FIELDS] = {0};
    uint64_t known = protobuf_read_fields(entry, fields, ENTRY_FIELDS)
                         ? map_get(&trace->files_by_id, fields[ENTRY_FILE].value)
                         : 0;
    struct trace_file file = known ? trace->files.items[known - 1] : (struct trace_file){0};
    const char *path = profile_text(profile, file.path);
    uint64_t execution = fields[ENTRY_EXECUTION].value, symbol = fields[ENTRY_SYMBOL].value;
    if (known && (execution == EXECUTION_INTERPRETED || execution == EXECUTION_JIT))
        art_frames_declare(&trace->art, path,
                           execution == EXECUTION_JIT ? ART_JIT : ART_INTERPRETED);
    struct module module = {0};
    if (strcmp(path, KERNEL_NAME) == 0 || text_ends_with(path, ".ko"))
        module = (struct module){.path = file.path, .kind = BINARY_KERNEL};
    else if (*path && strcmp(path, "unknown") != 0)
        module = (struct module){.path = file.path, .kind = BINARY_FILE, .problem = BINARY_MISSING};
    struct function function = {.module = row_set_intern(&profile->modules, module)};
    if (fields[ENTRY_SYMBOL].number && symbol < file.symbols.count)
        function.symbol = file.symbols.items[symbol];
    struct frame frame = {.offset = fields[ENTRY_ADDRESS].value,
                          .function = row_set_intern(&profile->functions, function),
                          .is_call = is_call};
    return row_set_intern(&profile->frames, frame);
}

static stack_id intern_stack(struct trace *trace, struct span sample)
{
    trace->frames.count = 0;
    struct cursor message = cursor_over(sample);
    for (struct protobuf_field field; protobuf_next_field(&message, &field);) {
        if (field.number != SAMPLE_ENTRY || trace->frames.count == MAX_FRAMES)
            continue;
        frame_id frame = intern_frame(trace, field.bytes, trace->frames.count);
        vector_push(&trace->frames, frame);
    }
    stack_id stack = 0;
    for (size_t i = trace->frames.count; i--;)
        stack = profile_intern_stack(
            trace->profile, (struct stack){.caller = stack, .frame = trace->frames.items[i]});
    return art_frames_shape(&trace->art, stack);
}

/* False if the file does not describe its event. */
static bool pass_sample(struct trace *trace, const struct moment *moment, const struct sink *sink)
{
    struct protobuf_field fields[SAMPLE_FIELDS] = {0};
    protobuf_read_fields(moment->message, fields, SAMPLE_FIELDS);
    if (fields[SAMPLE_EVENT].value >= trace->events.count)
        return false;
    struct sample sample = {.time_ns = moment->time_ns,
                            .period = fields[SAMPLE_PERIOD].value,
                            .event = trace->events.items[fields[SAMPLE_EVENT].value],
                            .thread = intern_thread(trace, moment->tid),
                            .stack = intern_stack(trace, moment->message),
                            .cpu = -1,
                            .stop = STOP_UNKNOWN};
    if (trace->profile->events.items[sample.event].flags & EVENT_OFF_CPU)
        sample.period = moment->until_next_ns;
    if (sink->sample)
        sink->sample(sink->context, &sample);
    return true;
}

struct error *simpleperf_trace_read(struct span bytes, const char *path, struct profile *profile,
                                    const struct sink *sink)
{
    struct cursor rest = cursor_over(span_from(bytes, strlen(MAGIC)));
    unsigned version = cursor_u16(&rest);
    if (version != TRACE_VERSION)
        return error_new("%s is a simpleperf trace of version %u, and Sonde reads version %d", path,
                         version, TRACE_VERSION);
    SCOPED(trace) struct trace trace = {.profile = profile, .art = {.profile = profile}};
    profile_set_property(profile, "producer", "simpleperf");
    list_records(&trace, rest, bytes, path);
    vector_each (file, &trace.files)
        vector_each (symbol, &file->symbols)
            art_frames_add_method(&trace.art, profile_text(profile, file->path),
                                  profile_text(profile, *symbol));
    order_moments(&trace);
    uint64_t unknown = 0, end_ns = 0;
    vector_each (moment, &trace.moments) {
        unknown += moment->is_sample && !pass_sample(&trace, moment, sink);
        end_ns = moment->time_ns;
    }
    const struct loss losses[] = {
        {.time_ns = end_ns, .count = trace.lost, .cause = LOSS_RING, .cpu = -1},
        {.time_ns = end_ns, .count = unknown, .cause = LOSS_UNKNOWN_RECORD, .cpu = -1}};
    for (size_t i = 0; i < ARRAY_COUNT(losses); i++)
        if (losses[i].count)
            profile_add_loss(profile, sink, &losses[i]);
    return NULL;
}
