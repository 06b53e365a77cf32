#include "cli/reading.h"

#include "base/file_guard.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/time_options.h"
#include "cli/view/trust.h"
#include "import/input.h"
#include "import/marker_file.h"
#include "profile/heap_ledger.h"
#include "profile/parity.h"
#include "profile/shaper.h"
#include "report/near_miss.h"
#include "report/parallel_waits.h"
#include "report/span_filter.h"
#include "runtime/runtimes.h"

#include <inttypes.h>
#include <sys/stat.h>

struct sample_relay {
    struct reading *reading;
    struct parallel_waits parallel_waits;
    struct shaper shaper;
    struct filter filter;
    struct shaper user_shaper; /* after the filter, which thus sees what the user hides */
    struct span_filter spans;
    struct sink sink;
    VECTOR(struct sample_field) fields; /* of the sample in hand */
    struct buffer is_accepted;          /* by stack */
    uint64_t shift_ns;                  /* of the input that is being passed on */
};

/* What comes from the inputs passes here first. */
struct intake {
    struct reading *reading;
    struct sink sink;
    struct overlap overlap;
    struct time_filter times;
    struct heap_ledger heap;
    bool surveys_modules;
    uint64_t repeated_samples;
};

void reading_init(struct reading *reading, const struct operands *operands)
{
    for (int i = 0; operands && i < operands->count; i++)
        vector_push(&reading->inputs, operands->items[i]);
    if (!reading->inputs.count)
        vector_push(&reading->inputs, DEFAULT_RECORDING);
    /* Opening one guards it too, but a wrong output should be refused before the work. */
    struct stat status;
    vector_each (input, &reading->inputs)
        if (strcmp(*input, "-") != 0 && stat(*input, &status) == 0)
            file_guard_add_input(&status);
    memory_prefer_speed();
    profile_init(&reading->profile);
    reading->profile.wants_spans = reading->filter_settings.spans.count;
    reading->name_settings.mapping = &reading->mapping;
    reading->name_settings.mapped_runtime = RUNTIME_ART;
    reading->names = names_create(&reading->profile, &reading->name_settings);
}

/* A time of 0 is unknown. */
static uint64_t shifted(const struct sample_relay *relay, uint64_t time_ns)
{
    return time_ns ? time_ns + relay->shift_ns : 0;
}

/* A field can hold a stack too. */
static void shape_fields(struct sample_relay *relay, struct sample *sample)
{
    relay->fields.count = 0;
    for (size_t i = 0; i < sample->field_count; i++) {
        struct sample_field field = sample->fields[i];
        if (field.name && field.unit == UNIT_STACK) {
            field.value =
                shaper_shape(&relay->user_shaper, shaper_shape(&relay->shaper, field.value));
            *vector_at(&relay->is_accepted, field.value) = true;
        }
        vector_push(&relay->fields, field);
    }
    sample->fields = relay->fields.items;
}

static void relay_sample(void *context, const struct sample *sample)
{
    struct sample_relay *relay = context;
    relay->reading->unfiltered_samples++;
    struct sample shown = *sample;
    bool is_blocked = relay->reading->profile.events.items[sample->event].flags & EVENT_OFF_CPU;
    stack_id whole = relay->reading->shows_interpreters || relay->reading->keeps_addresses
                         ? sample->stack
                         : parallel_waits_shape(&relay->parallel_waits, sample->stack, is_blocked);
    shown.stack = shaper_shape(&relay->shaper, whole);
    if (!filter_accepts(&relay->filter, &shown) ||
        !shaper_accepts(&relay->user_shaper, shown.stack))
        return;
    stack_id shaped = shaper_shape(&relay->user_shaper, shown.stack);
    shown.time_ns = shifted(relay, sample->time_ns);
    /* How far to trust a stack does not depend on what is shown of it. */
    shown.stack = whole;
    summary_add(&relay->reading->summary, &relay->reading->profile, &shown);
    shown.stack = shaped;
    *vector_at(&relay->is_accepted, shaped) = true;
    if (UNLIKELY(shown.field_count))
        shape_fields(relay, &shown);
    if (relay->sink.sample)
        relay->sink.sample(relay->sink.context, &shown);
}

static void relay_sample_in_span(void *context, const struct sample *sample)
{
    struct sample_relay *relay = context;
    if (!span_filter_pass(&relay->spans, &relay->reading->profile, sample,
                          &(struct sink){.context = relay, .sample = relay_sample}))
        relay->reading->unfiltered_samples++;
}

static void relay_change(void *context, const struct change *change)
{
    const struct sample_relay *relay = context;
    struct change moved = *change;
    moved.time_ns = shifted(relay, change->time_ns);
    relay->sink.change(relay->sink.context, &moved);
}

static void relay_loss(void *context, const struct loss *loss)
{
    const struct sample_relay *relay = context;
    struct loss moved = *loss;
    moved.time_ns = shifted(relay, loss->time_ns);
    relay->sink.loss(relay->sink.context, &moved);
}

static void relay_deinit(struct sample_relay *relay)
{
    parallel_waits_deinit(&relay->parallel_waits);
    shaper_deinit(&relay->shaper);
    shaper_deinit(&relay->user_shaper);
    filter_deinit(&relay->filter);
    span_filter_deinit(&relay->spans);
    buffer_deinit(&relay->is_accepted);
    vector_free(&relay->fields);
}

static void pass_in_time(void *context, const struct sample *sample)
{
    struct intake *intake = context;
    if (!time_filter_is_set(intake->times.settings))
        intake->sink.sample(intake->sink.context, sample);
    else if (!time_filter_pass(&intake->times, sample, &intake->sink))
        intake->reading->unfiltered_samples++;
}

/* With --pid, the peak is that of the chosen processes. */
static void intake_heap_sample(struct intake *intake, const struct sample *sample)
{
    struct reading *reading = intake->reading;
    struct time_window extent = time_filter_extent(&intake->times, sample);
    intake->heap.start_ns = extent.start_ns;
    intake->heap.end_ns = extent.end_ns;
    if (filter_settings_accept_pid(&reading->filter_settings,
                                   reading->profile.threads.items[sample->thread].pid))
        heap_ledger_add(&intake->heap, sample,
                        &(struct sink){.context = intake, .sample = pass_in_time});
    else
        reading->unfiltered_samples++;
}

static void count_input(struct reading *reading, const struct sample *sample)
{
    if (!event_is_bookkeeping(&reading->profile.events.items[sample->event]))
        reading->input_samples += sample_count(sample);
}

static void pass_heap_sum(void *context, const struct sample *sample)
{
    struct intake *intake = context;
    count_input(intake->reading, sample);
    intake->sink.sample(intake->sink.context, sample);
}

static void finish_heap(struct intake *intake)
{
    heap_ledger_finish(&intake->heap, &(struct sink){.context = intake, .sample = pass_heap_sum});
}

static void intake_sample(void *context, const struct sample *sample)
{
    struct intake *intake = context;
    if (overlap_repeats_sample(&intake->overlap, sample)) {
        intake->repeated_samples += sample_count(sample);
        return;
    }
    count_input(intake->reading, sample);
    if (intake->surveys_modules)
        module_usage_add(&intake->reading->usage, &intake->reading->profile, sample->stack);
    if (UNLIKELY(intake->reading->profile.events.items[sample->event].flags & EVENT_HEAP))
        intake_heap_sample(intake, sample);
    else
        pass_in_time(intake, sample);
}

static void intake_change(void *context, const struct change *change)
{
    struct intake *intake = context;
    if (change->kind == CHANGE_RUN)
        finish_heap(intake);
    overlap_add_change(&intake->overlap, change);
    if (intake->sink.change)
        intake->sink.change(intake->sink.context, change);
}

static void intake_loss(void *context, const struct loss *loss)
{
    struct intake *intake = context;
    if (overlap_repeats_loss(&intake->overlap, loss))
        intake->reading->profile.losses[loss->cause] -= loss->count;
    else if (intake->sink.loss)
        intake->sink.loss(intake->sink.context, loss);
}

static void intake_deinit(struct intake *intake)
{
    overlap_deinit(&intake->overlap);
    heap_ledger_deinit(&intake->heap);
    time_filter_deinit(&intake->times);
}

static struct error *read_input(struct reading *reading, const char *input, const struct sink *sink)
{
    const struct fleet_filter *fleet = &reading->fleet_filter;
    reading->filter_settings.times.by_wall_clock = (struct time_range_option){0};
    if (server_is_url(input))
        return clickhouse_read(input, fleet, &reading->profile, sink);
    if (fleet->labels.count)
        return error_usage("--label is for a clickhouse:// input, and %s is a file", input);
    TRY(time_range_by_wall_clock(fleet->since, fleet->until,
                                 &reading->filter_settings.times.by_wall_clock));
    return input_read(input, &reading->name_settings, &reading->profile, sink);
}

/* They are read only when a frame needs them, which is too late to refuse a mistyped path. */
static struct error *check_named_files(const struct name_settings *settings)
{
    const char *const named[][2] = {{"--symfs", settings->symfs},
                                    {"--kallsyms", settings->kallsyms},
                                    {"--vmlinux", settings->vmlinux}};
    for (size_t i = 0; i < ARRAY_COUNT(named); i++)
        if (named[i][1] && strcmp(named[i][1], "-") != 0 && access(named[i][1], F_OK) < 0)
            return error_errno("%s: cannot open %s", named[i][0], named[i][1]);
    return NULL;
}

static void end_input_times(struct reading *reading)
{
    struct summary *summary = &reading->summary;
    vector_push(&reading->input_times,
                (struct time_range){.first_ns = summary->first_ns, .last_ns = summary->last_ns});
    summary->first_ns = UINT64_MAX;
    summary->last_ns = 0;
}

/* So a sink that needs only the first and the last time can have its samples as they are read. */
static void join_input_times(struct reading *reading, bool are_shifted)
{
    struct summary *summary = &reading->summary;
    for (size_t i = 0; i < reading->input_times.count; i++) {
        struct time_range own = reading->input_times.items[i];
        uint64_t shift_ns = are_shifted ? 0 : reading->input_properties.items[i].shift_ns;
        if (!own.last_ns)
            continue;
        summary->first_ns = MIN(summary->first_ns, own.first_ns + shift_ns);
        summary->last_ns = MAX(summary->last_ns, own.last_ns + shift_ns);
    }
    summary->first_ns = MIN(summary->first_ns, summary->last_ns);
}

static struct sink add_buffer(struct reading *reading)
{
    struct profile *profile = reading->inputs.count == 1 ? &reading->profile : NULL;
    vector_push(&reading->loaded, (struct sample_buffer){.profile = profile});
    return sample_buffer_sink(&reading->loaded.items[reading->loaded.count - 1]);
}

/* A marker file goes by the clock of the first input. */
static struct error *read_markers(struct reading *reading)
{
    if (reading->filter_settings.slower_than_ns && !reading->filter_settings.spans.count)
        return error_usage("--slower-than needs --in-span");
    vector_each (path, &reading->marker_files)
        TRY(marker_file_read(*path, &reading->profile));
    return NULL;
}

static struct error *end_input(struct intake *intake, const char *input)
{
    struct reading *reading = intake->reading;
    struct profile *profile = &reading->profile;
    finish_heap(intake);
    size_t kept =
        reading->input_spans.count ? reading->input_spans.items[reading->input_spans.count - 1] : 0;
    for (size_t at = kept; at < profile->spans.count; at++)
        if (time_filter_touches(&intake->times, &profile->spans.items[at]))
            profile->spans.items[kept++] = profile->spans.items[at];
    profile->spans.count = kept;
    vector_push(&reading->input_spans, kept);
    return intake->times.lacks_wall_clock
               ? error_new("%s does not say when it was recorded, so it takes no wall-clock time",
                           input)
               : NULL;
}

/* Without a @p sink, each input goes to a buffer of its own. */
static struct error *read_inputs(struct reading *reading, const struct sink *sink,
                                 bool surveys_modules)
{
    TRY(check_named_files(&reading->name_settings));
    if (reading->name_settings.mapping_path)
        TRY(error_wrap(r8_mapping_read(&reading->mapping, reading->name_settings.mapping_path),
                       "--mapping"));
    TRY(read_markers(reading));
    bool has_several = reading->inputs.count > 1;
    SCOPED(intake)
    struct intake intake = {
        .reading = reading,
        .overlap.profile = &reading->profile,
        .heap = {.profile = &reading->profile, .passes_frees = reading->shows_frees},
        .surveys_modules = surveys_modules};
    struct sink entry = {
        .context = &intake, .sample = intake_sample, .change = intake_change, .loss = intake_loss};
    vector_each (input, &reading->inputs) {
        intake.sink = sink ? *sink : add_buffer(reading);
        time_filter_deinit(&intake.times);
        intake.times = (struct time_filter){.settings = &reading->filter_settings.times,
                                            .profile = &reading->profile};
        overlap_begin_input(&intake.overlap);
        module_usage_begin_input(&reading->usage);
        TRY(read_input(reading, *input, &entry) ?: end_input(&intake, *input));
        /* The next one must not be judged by this one's host or clock. */
        if (has_several)
            input_properties_take(
                &reading->profile,
                vector_at(&reading->input_properties, (size_t)(input - reading->inputs.items)));
        if (has_several && sink)
            end_input_times(reading);
    }
    if (has_several)
        input_properties_join(&reading->profile, reading->input_properties.items,
                              reading->input_properties.count);
    if (intake.repeated_samples) {
        OWNED_MEMORY char *text =
            string_format("left out %" PRIu64
                          " sample%s of threads that an earlier recording covers at that time",
                          intake.repeated_samples, text_plural(intake.repeated_samples));
        profile_add_note(&reading->profile, "overlap", text);
    }
    return NULL;
}

static struct surveyed_profile survey_of(struct reading *reading)
{
    return (struct surveyed_profile){.files = names_files(reading->names),
                                     .usage = &reading->usage};
}

struct error *reading_load_alike(struct reading *const *readings, size_t count)
{
    OWNED_VECTOR VECTOR(struct surveyed_profile) surveys = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(read_inputs(readings[i], NULL, true));
        readings[i]->previous = i ? readings[i - 1] : NULL;
        vector_push(&surveys, survey_of(readings[i]));
    }
    parity_apply(surveys.items, count);
    return NULL;
}

/* Each input's go by its own clock until they have been chosen. */
static void filter_spans(struct reading *reading, const struct sample_relay *relay)
{
    OWNED_VECTOR span_inputs inputs = {0};
    for (size_t i = 0; i < reading->input_spans.count; i++)
        vector_push(&inputs, (struct span_input){
                                 .end = reading->input_spans.items[i],
                                 .shift_ns = i < reading->input_properties.count
                                                 ? reading->input_properties.items[i].shift_ns
                                                 : 0});
    span_filter_keep(&relay->spans, &relay->filter, &inputs, &reading->profile);
}

struct error *reading_run(struct reading *reading, const struct sink *sink)
{
    bool has_several = reading->inputs.count > 1;
    reading->shows_frees = sink->needs_frees;
    reading->profile.wants_spans |= sink->needs_spans;
    /* A span is written when it has ended, which is after its samples. */
    if (reading->filter_settings.spans.count && !reading->loaded.count)
        TRY(reading_load_alike(&reading, 1));
    /* These filters name frames, which takes all builds, as a shared clock takes all clocks. */
    if (has_several && !reading->loaded.count &&
        (reading->filter_settings.symbols.count ||
         shape_settings_need_names(&reading->filter_settings.shape) || sink->needs_one_clock))
        TRY(reading_load_alike(&reading, 1));
    SCOPED(sample_buffer) struct sample_buffer held = {0};
    SCOPED(relay)
    struct sample_relay relay = {
        .reading = reading,
        .parallel_waits = {.profile = &reading->profile, .names = reading->names},
        .shaper = {.profile = &reading->profile,
                   .hidden_flags = (reading->shows_interpreters ? 0 : FRAME_INTERPRETER) |
                                   (reading->name_settings.no_inline ? FRAME_INLINED : 0)},
        .filter = {.settings = &reading->filter_settings,
                   .profile = &reading->profile,
                   .names = reading->names},
        .user_shaper = {.profile = &reading->profile,
                        .settings = reading->filter_settings.shape,
                        .names = reading->names},
        .sink = sink->needs_all_frames ? sample_buffer_sink(&held) : *sink,
    };
    TRY(span_filter_init(&relay.spans, &reading->filter_settings, &reading->profile));
    struct sink filtered = {.context = &relay,
                            .sample = relay.spans.is_set ? relay_sample_in_span : relay_sample,
                            .change = sink->change ? relay_change : NULL,
                            .loss = sink->loss ? relay_loss : NULL};
    OWNED(error) struct error *error = NULL;
    for (size_t i = 0; i < reading->loaded.count; i++) {
        if (has_several && sink->needs_one_clock)
            relay.shift_ns = reading->input_properties.items[i].shift_ns;
        sample_buffer_drain(&reading->loaded.items[i], &filtered);
        if (has_several)
            end_input_times(reading);
    }
    if (!reading->loaded.count) {
        error = read_inputs(reading, &filtered, has_several && sink->sample);
        struct surveyed_profile survey = survey_of(reading);
        parity_apply(&survey, 1);
    }
    filter_spans(reading, &relay);
    if (has_several)
        join_input_times(reading, sink->needs_one_clock);
    if (reading->summary.samples != reading->unfiltered_samples || relay.shaper.hides_any ||
        relay.user_shaper.hides_any || relay.parallel_waits.has_runtime || relay.spans.is_set ||
        time_filter_is_set(&reading->filter_settings.times))
        names_show_only(reading->names, buffer_span(&relay.is_accepted));
    sample_buffer_drain(&held, sink);
    return MOVE(error);
}

bool reading_joins_time(const struct reading *reading)
{
    return reading->filter_settings.events.count > 1;
}

struct error *reading_damage(const struct reading *reading)
{
    return reading->profile.damage ? error_new("%s", reading->profile.damage) : NULL;
}

static bool was_said(const struct reading *reading, const char *text)
{
    for (; reading; reading = reading->previous)
        vector_each (note, &reading->profile.notes)
            if (strcmp(profile_text(&reading->profile, note->text), text) == 0)
                return true;
    return false;
}

bool reading_say_how_to_name(const struct reading *reading)
{
    if (!isatty(STDERR_FILENO))
        return false;
    struct hidden_code code =
        hidden_code_find(&reading->profile, &reading->summary, reading->names);
    return trust_say_how_to_name(&reading->profile, &reading->summary, &code);
}

struct error *reading_finish(struct reading *reading)
{
    const struct profile *profile = &reading->profile;
    fflush(stdout);
    for (size_t id = 1; id < profile->notes.count; id++) {
        const char *text = profile_text(profile, profile->notes.items[id].text);
        if (!profile->notes.items[id].time_ns && !was_said(reading->previous, text))
            cli_say("%s", text);
    }
    uint64_t lost = profile_lost_samples(profile);
    if (lost)
        cli_say("%" PRIu64 " %s lost; 'sonde info' says why", lost,
                lost == 1 ? "sample was" : "samples were");
    if (profile->interrupted && !profile->damage)
        cli_say("the recording was interrupted; this is all that was written");
    if (!reading->summary.samples && reading->unfiltered_samples) {
        OWNED_MEMORY char *hint =
            near_miss_of_filters(&reading->filter_settings, profile, reading->names);
        cli_say("no sample matches the filters%s", hint);
    } else if (!reading->summary.samples) {
        cli_say("there are no samples");
    }
    return reading_damage(reading);
}

void reading_deinit(struct reading *reading)
{
    vector_each (text, &reading->owned_texts)
        free((char *)*text);
    vector_free(&reading->owned_texts);
    vector_free(&reading->inputs);
    vector_free(&reading->marker_files);
    vector_free(&reading->input_spans);
    vector_free(&reading->fleet_filter.labels);
    filter_settings_deinit(&reading->filter_settings);
    module_usage_deinit(&reading->usage);
    vector_each (input, &reading->input_properties)
        vector_free(&input->rows);
    vector_free(&reading->input_properties);
    vector_free(&reading->input_times);
    vector_each (buffer, &reading->loaded)
        sample_buffer_deinit(buffer);
    vector_free(&reading->loaded);
    names_destroy(reading->names);
    r8_mapping_deinit(&reading->mapping);
    summary_deinit(&reading->summary);
    profile_deinit(&reading->profile);
}
