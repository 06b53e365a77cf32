#include "engine/signal_engine.h"

#include "base/clock.h"
#include "engine/heap_attach.h"
#include "engine/heap_source.h"
#include "engine/preload.h"
#include "engine/sampling.h"
#include "engine/signal_reader.h"
#include "profile/perf_event.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#define SHORTEST_INTERVAL_NS (NS_PER_MS / 10)
#define SWEEP_PERIOD_NS NS_PER_SECOND
/* After so long without room in the queue, the command is let go on, and its samples are lost. */
#define LONGEST_HOLD_UP_NS (10 * NS_PER_SECOND)
/* Below this, and below a fifth of the whole, CPU time without samples is just start-up. */
#define MIN_MISSED_NS (100 * NS_PER_MS)
/* In each note that gives a cause, and in no other. */
#define NOT_SAMPLED " not sampled"

enum { READ_PERIOD_MS = 20, BUSY_READ_PERIOD_MS = 2 };

struct signal_engine {
    struct engine engine;
    struct profile *profile;
    struct signal_reader reader;
    struct heap_attachment *attachment; /* NULL for a command */
    uint64_t earlier_children_ns;
    atomic_bool must_stop;
    pthread_t thread;
    bool is_running;
};

const char *signal_engine_lacks(const struct record_settings *settings)
{
    if (targets_are_tasks(&settings->targets))
        return "attach to a running process";
    if (targets_are_cpus(&settings->targets) || !settings->command)
        return "watch CPUs or cgroups, only a command";
    if (settings->spans.count)
        return "time calls";
    if (settings->off_cpu)
        return "sample time off the CPU";
    return sampling_is_of_cpu_time(settings) ? NULL : "sample any event but cpu-clock";
}

static uint64_t interval_ns(const struct record_settings *settings)
{
    uint64_t frequency = settings->frequency ? settings->frequency : DEFAULT_FREQUENCY;
    uint64_t wanted_ns = settings->period ? settings->period : NS_PER_SECOND / frequency;
    return MAX(wanted_ns, SHORTEST_INTERVAL_NS);
}

static uint64_t tick_ns(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return timespec_ns(tick);
}

bool signal_engine_is_at_top_rate(const struct record_settings *settings)
{
    return interval_ns(settings) <= tick_ns();
}

uint64_t signal_engine_rate(const struct record_settings *settings)
{
    uint64_t spacing_ns = MAX(interval_ns(settings), tick_ns());
    return MAX((NS_PER_SECOND + spacing_ns / 2) / spacing_ns, 1);
}

static void check_targets(struct signal_engine *engine)
{
    if (!engine->attachment || engine->engine.have_targets_ended ||
        !heap_attachment_has_ended(engine->attachment))
        return;
    engine->engine.have_targets_ended = true;
    queue_push(engine->reader.queue, &(struct record){.kind = RECORD_IGNORED});
}

static void *keep_draining(void *context)
{
    struct signal_engine *engine = context;
    struct signal_reader *reader = &engine->reader;
    uint64_t sweep_ns = monotonic_ns() + SWEEP_PERIOD_NS, progress_ns = 0;
    sampler_link_become_reader(&reader->link);
    while (!engine->must_stop) {
        bool catches_up = engine->engine.must_catch_up;
        bool is_busy = signal_reader_drain(reader) > reader->link.slot_count / 16;
        uint64_t now = monotonic_ns();
        progress_ns = reader->is_waiting ? progress_ns : now;
        if (now - progress_ns < LONGEST_HOLD_UP_NS)
            sampler_link_beat(&reader->link);
        signal_reader_measure(reader);
        if (now >= sweep_ns) {
            signal_reader_sweep(reader);
            sweep_ns = monotonic_ns() + SWEEP_PERIOD_NS;
        }
        check_targets(engine);
        queue_publish(reader->queue, catches_up);
        if (catches_up && !reader->is_waiting)
            engine->engine.must_catch_up = false;
        /* The heap's writers ring when they are busy. */
        bool looks_soon = reader->heap ? heap_reader_has_newcomer(reader->heap) : is_busy;
        if (reader->is_waiting)
            poll(NULL, 0, 1);
        else
            sampler_link_sleep(&reader->link, looks_soon ? BUSY_READ_PERIOD_MS : READ_PERIOD_MS);
    }
    return NULL;
}

static uint64_t ended_children_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * UINT64_C(1000);
}

/* True if there was any. */
static bool note_causes(struct signal_engine *engine)
{
    static const struct {
        const char *one, *many, *reason;
    } causes[UNSAMPLED_CAUSE_COUNT] = {
        [UNSAMPLED_NO_TIMER] = {.one = "thread was",
                                .many = "threads were",
                                .reason = ", for want of a CPU timer (ulimit -i)"},
        [UNSAMPLED_WAITS] = {.one = "thread was",
                             .many = "threads were",
                             .reason = " while waiting for SIGURG, the signal engine's signal"},
        [UNSAMPLED_SECCOMP] =
            {.one = "process was",
             .many = "processes were",
             .reason = " after installing a seccomp filter, under which a sample could be fatal"},
        [UNSAMPLED_FOREIGN] = {.one = "program was",
                               .many = "programs were",
                               .reason = ", being for another C library or word size"},
        [UNSAMPLED_SMALL_STACK] =
            {.one = "process was",
             .many = "processes were",
             .reason = " after making a coroutine whose stack is too small for a signal"},
        [UNSAMPLED_IN_HANDLER] =
            {.one = "thread was",
             .many = "threads were",
             .reason = " in a signal handler that blocks SIGURG or runs on a small sigaltstack"},
        [UNSAMPLED_ALTSTACK] = {
            .one = "process was",
            .many = "processes were",
            .reason = " after asking for SIGURG on a sigaltstack, where a sample could be fatal"}};
    bool has_any = false;
    for (size_t i = 0; i < ARRAY_COUNT(causes); i++) {
        unsigned count = atomic_load(&engine->reader.link.channel->unsampled[i]);
        if (!count || !causes[i].reason)
            continue;
        OWNED_MEMORY char *text =
            string_format("%u %s" NOT_SAMPLED "%s", count,
                          count == 1 ? causes[i].one : causes[i].many, causes[i].reason);
        profile_add_note(engine->profile, "unsampled", text);
        has_any = true;
    }
    return has_any;
}

const char *signal_engine_cause(const struct profile *profile)
{
    for (size_t i = 1; i < profile->notes.count; i++) {
        const struct note *note = &profile->notes.items[i];
        const char *text = profile_text(profile, note->text);
        if (strcmp(profile_text(profile, note->kind), "unsampled") == 0 &&
            strstr(text, NOT_SAMPLED))
            return text;
    }
    return NULL;
}

/* A process that never loads the sampler can count nothing, but the kernel has its CPU time. */
static void note_what_was_missed(struct signal_engine *engine)
{
    uint64_t used_ns = ended_children_ns() - engine->earlier_children_ns;
    uint64_t missed_ns = used_ns - MIN(used_ns, engine->reader.sampled_ns);
    bool has_cause = note_causes(engine);
    if (missed_ns > MIN_MISSED_NS && missed_ns > used_ns / 5) {
        OWNED_MEMORY char *text = string_format(
            "%.2f s of the command's %.2f s of CPU time has no samples%s",
            (double)missed_ns / NS_PER_SECOND, (double)used_ns / NS_PER_SECOND,
            has_cause ? ""
                      : ": the signal engine misses static programs, programs run as another user "
                        "or in a seccomp sandbox, and the start and end of each thread");
        profile_add_note(engine->profile, "unsampled", text);
    } else if (used_ns && !engine->reader.was_joined) {
        profile_add_note(engine->profile, "unsampled",
                         "no process loaded the signal engine's library, which needs /proc and a "
                         "dynamically linked program");
    }
}

static void stop_thread(struct signal_engine *engine)
{
    engine->must_stop = true;
    sampler_link_close(&engine->reader.link);
    pthread_join(engine->thread, NULL);
    engine->is_running = false;
}

static void stop(struct engine *base)
{
    struct signal_engine *engine = (struct signal_engine *)base;
    stop_thread(engine);
    signal_reader_sweep(&engine->reader);
    queue_publish(engine->reader.queue, true);
    if (engine->reader.heap)
        heap_source_note_what_was_missed(&engine->reader, engine->profile);
    if (!engine->reader.link.channel->interval_ns)
        return;
    note_what_was_missed(engine);
    const char *suspicion = preload_suspicion(launch_status(base->launch));
    if (suspicion)
        profile_add_note(engine->profile, "engine", suspicion);
}

static void destroy(struct engine *base)
{
    struct signal_engine *engine = (struct signal_engine *)base;
    if (engine->is_running)
        stop_thread(engine);
    heap_attachment_destroy(engine->attachment);
    launch_destroy(base->launch);
    signal_reader_deinit(&engine->reader);
    free(engine);
}

static struct error *launch_with_sampler(struct signal_engine *engine,
                                         const struct record_settings *settings,
                                         const char *preload)
{
    OWNED_MEMORY char *sanitizer = preload_sanitizer_options();
    OWNED_MEMORY char *libraries = string_format("LD_PRELOAD=%s", preload);
    OWNED_MEMORY char *options = string_format("ASAN_OPTIONS=%s", sanitizer);
    OWNED_MEMORY char *channel = sampler_link_setting(&engine->reader.link, SAMPLER_VARIABLE);
    TRY(launch_create(
        &(struct launch_settings){.argv = settings->command,
                                  .environment = (char *[]){libraries, options, channel, NULL},
                                  .output_fd = settings->command_output_fd,
                                  .outlives_sonde = settings->heap_interval},
        &engine->engine.launch));
    if (settings->targets.no_inherit)
        engine->reader.link.channel->only_pid = launch_pid(engine->engine.launch);
    return NULL;
}

/* A command is then only a timer. */
static struct error *attach(struct signal_engine *engine, const struct engine_context *context)
{
    TRY(engine_launch(&engine->engine, context, &(int32_t){0}));
    if (context->settings->targets.no_inherit)
        engine->reader.link.channel->only_pid = getpid(); /* So only the invited join. */
    return heap_attach(context->settings, &engine->reader.link, engine->profile,
                       &engine->attachment);
}

static void describe(struct signal_engine *engine, const struct record_settings *settings)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .freq = true,
                                   .sample_freq = signal_engine_rate(settings),
                                   .exclude_kernel = true};
    engine->reader.event = row_set_intern(&engine->profile->events,
                                          event_from_attr(engine->profile, "cpu-clock", &attr, 0));
    profile_set_property(engine->profile, "engine", "signal");
}

static struct error *choose_preload(const struct record_settings *settings, char **out)
{
    if (!settings->is_heap_only && signal_engine_lacks(settings))
        return error_usage("the signal engine cannot %s", signal_engine_lacks(settings));
    if (settings->heap_interval)
        return heap_source_preload(settings, out);
    return error_wrap(preload_check_command(settings->command[0])
                          ?: preload_value(SAMPLER_LIBRARY, out),
                      "the signal engine cannot work");
}

struct error *signal_engine_open(const struct engine_context *context, struct engine **out)
{
    const struct record_settings *settings = context->settings;
    OWNED_MEMORY char *preload = NULL;
    TRY(choose_preload(settings, &preload));

    struct signal_engine *engine = NEW(struct signal_engine);
    *engine =
        (struct signal_engine){.engine = {.stop = stop, .destroy = destroy, .holds_records = true},
                               .profile = context->profile,
                               .reader.queue = context->queue,
                               .earlier_children_ns = ended_children_ns()};
    OWNED(engine) struct engine *base = &engine->engine;
    TRY(sampler_link_open(&engine->reader.link, settings));
    engine->reader.link.channel->interval_ns = settings->is_heap_only ? 0 : interval_ns(settings);
    engine->reader.link.channel->tick_ns = tick_ns();
    engine->reader.clock = settings->clock;
    engine->reader.start_ns = clock_ns(settings->clock);
    engine->reader.link.channel->heap_interval = settings->heap_interval;
    TRY(preload ? launch_with_sampler(engine, settings, preload) : attach(engine, context));
    if (!settings->is_heap_only)
        describe(engine, settings);
    if (settings->heap_interval)
        heap_source_init(&engine->reader, settings, engine->profile);
    errno = pthread_create(&engine->thread, NULL, keep_draining, engine);
    if (errno)
        return error_errno("no memory for a thread to read samples, or too many processes");
    engine->is_running = true;
    *out = MOVE(base);
    return NULL;
}

static struct error *open_on_request(const struct engine_context *context, struct engine **out)
{
    TRY(signal_engine_open(context, out));
    uint64_t rate = signal_engine_rate(context->settings);
    if (context->settings->frequency > rate) {
        OWNED_MEMORY char *notice = string_format(
            "the signal engine samples at most once a kernel tick, which is %" PRIu64 " Hz", rate);
        profile_add_note(context->profile, "engine", notice);
    }
    return NULL;
}

static bool is_requested(const struct record_settings *settings)
{
    return settings->engine == ENGINE_SIGNAL || settings->heap_interval;
}

const struct engine_type signal_engine_type = {.is_requested = is_requested,
                                               .open = open_on_request};
