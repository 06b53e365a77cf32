#include "report/script.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "profile/fields.h"
#include "profile/marker.h"
#include "profile/wait.h"
#include "runtime/runtimes.h"

#include <inttypes.h>

static bool shows(const struct script *script, unsigned any_of_fields)
{
    return script->settings.fields & any_of_fields;
}

static json_t *json_id(int32_t id)
{
    return id < 0 ? json_null() : json_integer(id);
}

static void put_json_frame(struct script *script, frame_id frame, const struct locations *locations,
                           const struct location *location, struct buffer *out)
{
    const struct profile *profile = script->profile;
    const struct routine *routine = names_routine(script->names, location->routine);
    enum runtime_id runtime = module_runtime(profile_module(profile, frame));
    OWNED_MEMORY char *address = string_format("0x%" PRIx64, locations->address);
    bool has_address = locations->address || (routine->module && !runtime);
    buffer_put_text(out, ", ");
    json_t *json = json_pack(
        "{so so ss? sb sb so so ss?}", "symbol",
        json_text(profile_text(profile, location->part ?: routine->name)), "module",
        json_text(profile_text(profile, routine->module)), "address", has_address ? address : NULL,
        "kernel", profile_frame_kind(profile, frame) == FRAME_KERNEL, "inlined",
        location->is_inlined, "file", json_text(profile_text(profile, location->file)), "line",
        location->line ? json_integer(location->line) : json_null(), "runtime",
        runtime_get(runtime)->name);
    if (profile->frames.items[frame].flags & FRAME_INEXACT)
        json_object_set_new(json, "inexact", json_true());
    const char *qualifier = names_qualifier(script->names, location->routine);
    if (*qualifier)
        json_object_set_new(json, "qualifier", json_text(qualifier));
    json_put(json, out);
}

static void put_text_symbol(struct script *script, const struct locations *locations,
                            const struct location *location, struct buffer *out)
{
    const struct routine *routine = names_routine(script->names, location->routine);
    /* The offset counts from the start of a part, so the name is the part's. */
    text_put_clean(out,
                   routine->name ? profile_text(script->profile, location->part ?: routine->name)
                                 : "[unknown]",
                   TEXT_FOR_TERMINAL);
    const char *qualifier = names_qualifier(script->names, location->routine);
    if (*qualifier)
        buffer_put_format(out, " (%s)", qualifier);
    if (!routine->name && routine->start && shows(script, SCRIPT_SYMOFF))
        buffer_put_format(out, " %s", names_plain_label(script->names, location->routine));
    if (shows(script, SCRIPT_SYMOFF) && routine->name && locations->function_start)
        buffer_put_format(out, "+0x%" PRIx64, locations->address - locations->function_start);
}

static void put_text_frame(struct script *script, const struct locations *locations,
                           const struct location *location, char indent, struct buffer *out)
{
    const struct profile *profile = script->profile;
    buffer_put(out, &indent, 1);
    if (shows(script, SCRIPT_IP))
        buffer_put_format(out, "%16" PRIx64, locations->address);
    if (shows(script, SCRIPT_SYM)) {
        buffer_put_text(out, " ");
        put_text_symbol(script, locations, location, out);
    }
    if (location->is_inlined && shows(script, SCRIPT_SYM | SCRIPT_DSO)) {
        buffer_put_text(out, " (inlined)");
    } else if (shows(script, SCRIPT_DSO)) {
        string_id module = names_routine(script->names, location->routine)->module;
        buffer_put_text(out, " (");
        text_put_clean(out, module ? profile_text(profile, module) : "[unknown]",
                       TEXT_FOR_TERMINAL);
        buffer_put_text(out, ")");
    }
    buffer_put_text(out, "\n");
    if (shows(script, SCRIPT_SRCLINE) && location->file) {
        buffer_put_text(out, "  ");
        text_put_clean(out, profile_text(profile, location->file), TEXT_FOR_TERMINAL);
        buffer_put_format(out, ":%u\n", location->line);
    }
}

/* In the form of a frame, so that what parses perf's text keeps it. */
static void put_text_marker(const struct script *script, marker_id marker, struct buffer *out)
{
    buffer_put_format(out, "\t%*s ", shows(script, SCRIPT_IP) ? 16 : 0,
                      shows(script, SCRIPT_IP) ? "0" : "");
    marker_put_label(marker, out);
    buffer_put_text(out, shows(script, SCRIPT_DSO) ? " ([unknown])\n" : "\n");
}

static struct span frame_text(struct script *script, frame_id frame)
{
    struct span *known = vector_at(&script->frame_texts, frame);
    if (known->size)
        return *known;
    SCOPED(buffer) struct buffer text = {0};
    const struct locations *locations = names_of(script->names, frame);
    for (const struct location *at = locations->items; at < locations->items + locations->count;
         at++) {
        if (script->settings.json)
            put_json_frame(script, frame, locations, at, &text);
        else
            put_text_frame(script, locations, at, '\t', &text);
    }
    *known = (struct span){arena_copy(&script->arena, text.items, text.count), text.count};
    return *known;
}

static void set_json_fields(const struct profile *profile, const struct sample *sample,
                            json_t *head)
{
    json_t *fields = NULL;
    for (size_t i = 0; i < sample->field_count; i++) {
        const struct sample_field *field = &sample->fields[i];
        if (!field->name)
            continue;
        fields = fields ? fields : json_array();
        json_array_append_new(
            fields, json_pack("{so ss so}", "name", json_text(profile_text(profile, field->name)),
                              "unit", unit_name(field->unit), "value", field_json(profile, field)));
    }
    if (fields)
        json_object_set_new(head, "fields", fields);
}

static void set_json_wait(const struct profile *profile, const struct sample *sample, json_t *head)
{
    struct wait wait = wait_of(profile, sample);
    uint64_t runnable_ns = MIN(wait.runnable_ns, wait.length_ns);
    json_object_set_new(head, "waker", waker_json(profile, &wait.waker));
    json_object_set_new(head, "runnable_ns", runnable_ns ? json_count(runnable_ns) : json_null());
    json_object_set_new(head, "wait_ns", wait.length_ns ? json_count(wait.length_ns) : json_null());
}

static void put_json_head(struct script *script, const struct sample *sample,
                          const struct thread *thread)
{
    const struct profile *profile = script->profile;
    json_t *head =
        json_pack("{so so so so so so so ss}", "time_ns",
                  sample->time_ns ? json_count(sample->time_ns) : json_null(), "event",
                  json_text(profile_text(profile, profile->events.items[sample->event].name)),
                  "period", json_count(sample->period), "cpu", json_id(sample->cpu), "pid",
                  json_id(thread->pid), "tid", json_id(thread->tid), "comm",
                  json_text(profile_text(profile, thread->comm)), "stop", stop_name(sample->stop));
    if (sample->repeats)
        json_object_set_new(head, "count", json_count(sample_count(sample)));
    json_t *counters = profile_follower(profile, sample->event, 0) ? json_array() : NULL;
    const struct event *follower;
    for (size_t i = 0; (follower = profile_follower(profile, sample->event, i)); i++)
        json_array_append_new(counters, json_pack("{so so}", "event",
                                                  json_text(profile_text(profile, follower->name)),
                                                  "value", json_count(sample_counter(sample, i))));
    if (counters)
        json_object_set_new(head, "counters", counters);
    if (profile->events.items[sample->event].flags & EVENT_OFF_CPU)
        set_json_wait(profile, sample, head);
    else
        set_json_fields(profile, sample, head);
    json_put(head, &script->text);
    script->text.count--; /* The closing brace: the frames come first. */
    buffer_put_text(&script->text, ", \"frames\": [");
}

/* Where perf prints a tracepoint's. Other events have none there, and parsers expect none. */
static void put_text_fields(const struct profile *profile, const struct sample *sample,
                            struct buffer *out)
{
    if (!sample->field_count || event_unit(&profile->events.items[sample->event]) != UNIT_COUNT)
        return;
    SCOPED(buffer) struct buffer text = {0};
    for (const struct sample_field *field = sample->fields;
         field < sample->fields + sample->field_count; field++) {
        if (!field->name)
            continue;
        buffer_put_format(&text, "%s%s=", text.count ? " " : "",
                          profile_text(profile, field->name));
        field_put_value(profile, field, &text);
    }
    text_put_clean(out, buffer_text(&text), TEXT_FOR_TERMINAL);
}

static void put_text_thread(const struct script *script, const struct thread *thread,
                            struct buffer *out)
{
    if (shows(script, SCRIPT_COMM)) {
        if (thread->comm)
            text_put_clean(out, profile_text(script->profile, thread->comm), TEXT_FOR_TERMINAL);
        else
            buffer_put_format(out, ":%d", thread->tid);
        buffer_put_text(out, " ");
    }
    if (shows(script, SCRIPT_PID) && shows(script, SCRIPT_TID))
        buffer_put_format(out, "%5d/%-5d ", thread->pid, thread->tid);
    else if (shows(script, SCRIPT_PID | SCRIPT_TID))
        buffer_put_format(out, "%5d ", shows(script, SCRIPT_PID) ? thread->pid : thread->tid);
}

static void put_text_head(struct script *script, const struct sample *sample,
                          const struct thread *thread)
{
    const struct profile *profile = script->profile;
    struct buffer *out = &script->text;
    put_text_thread(script, thread, out);
    if (shows(script, SCRIPT_CPU) && sample->cpu >= 0)
        buffer_put_format(out, "[%03d] ", sample->cpu);
    if (shows(script, SCRIPT_TIME))
        buffer_put_format(out, "%5" PRIu64 ".%06" PRIu64 ": ", sample->time_ns / NS_PER_SECOND,
                          sample->time_ns % NS_PER_SECOND / 1000);
    if (shows(script, SCRIPT_PERIOD))
        buffer_put_format(out, "%10" PRIu64 " ", sample->period);
    if (shows(script, SCRIPT_EVENT)) {
        text_put_clean(out, profile_text(profile, profile->events.items[sample->event].name),
                       TEXT_FOR_TERMINAL);
        buffer_put_text(out, ": ");
    }
    if (shows(script, SCRIPT_TRACE))
        put_text_fields(profile, sample, out);
}

/* Without call graphs, perf gives a sample one line, and names no inlined function in it. */
static void put_text_line(struct script *script, const struct sample *sample,
                          const struct thread *thread)
{
    const struct locations *locations =
        names_of(script->names, script->profile->stacks.items[sample->stack].frame);
    put_text_head(script, sample, thread);
    put_text_frame(script, locations, &locations->items[locations->count - 1], ' ', &script->text);
}

static void put_frames(struct script *script, stack_id leaf)
{
    const struct stack *stacks = script->profile->stacks.items;
    for (stack_id id = leaf; id; id = stacks[id].caller) {
        struct span text = frame_text(script, stacks[id].frame);
        if (script->settings.json && id == leaf)
            text = span_from(text, strlen(", "));
        buffer_put(&script->text, text.bytes, text.size);
    }
}

json_t *script_frames_json(struct script *script, stack_id stack)
{
    script->text.count = 0;
    buffer_put_text(&script->text, "[");
    put_frames(script, stack);
    buffer_put_text(&script->text, "]");
    return json_loadb((const char *)script->text.items, script->text.count, 0, NULL);
}

void script_write(struct script *script, const struct sample *sample)
{
    const struct profile *profile = script->profile;
    struct thread thread = sample->thread ? profile->threads.items[sample->thread]
                                          : (struct thread){.pid = -1, .tid = -1};
    script->text.count = 0;
    if (script->settings.json) {
        put_json_head(script, sample, &thread);
        put_frames(script, sample->stack);
        buffer_put_text(&script->text, "]}\n");
    } else if (!shows(script, SCRIPT_FRAME_FIELDS)) {
        put_text_head(script, sample, &thread);
        buffer_put_text(&script->text, "\n");
    } else if (sample->stop == STOP_NOT_REQUESTED && sample->stack &&
               !profile->stacks.items[sample->stack].caller) {
        put_text_line(script, sample, &thread);
    } else {
        put_text_head(script, sample, &thread);
        buffer_put_text(&script->text, "\n");
        put_frames(script, sample->stack);
        if (sample->stop == STOP_JOINED)
            put_text_marker(script, sample->stop, &script->text);
        buffer_put_text(&script->text, "\n");
    }
    fwrite(script->text.items, 1, script->text.count, script->out);
}

void script_deinit(struct script *script)
{
    vector_free(&script->frame_texts);
    arena_deinit(&script->arena);
    buffer_deinit(&script->text);
}
