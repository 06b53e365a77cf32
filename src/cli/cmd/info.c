#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/info_private.h"
#include "cli/view/trust.h"
#include "profile/heap_events.h"
#include "report/blind_spots.h"

#include <inttypes.h>

struct info_command {
    struct reading reading;
    bool json;
};

#define AT(field) offsetof(struct info_command, field)

static const struct option_spec specs[] = {
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object"},
    {0},
};

static void info_command_deinit(void *settings)
{
    reading_deinit(&((struct info_command *)settings)->reading);
}

static json_t *shard_json(const struct profile *profile)
{
    uint64_t count = profile_number(profile, "shard_count", 0);
    return count ? json_pack("{so so}", "count", json_count(count), "chosen",
                             json_count(profile_number(profile, "shard_chosen", 0)))
                 : json_null();
}

static json_t *events_json(const struct profile *profile, const struct summary *summary)
{
    json_t *events = json_array();
    for (event_id id = 1; id < profile->events.count; id++)
        if (!event_is_bookkeeping(&profile->events.items[id]))
            json_array_append_new(
                events, json_pack("{so ss so}", "name",
                                  json_text(profile_text(profile, profile->events.items[id].name)),
                                  "unit", unit_name(event_unit(&profile->events.items[id])),
                                  "samples", json_count(summary_event_samples(summary, id))));
    return events;
}

static json_t *stops_json(const struct summary *summary)
{
    json_t *stops = json_object();
    for (enum stop stop = 0; stop < STOP_COUNT; stop++)
        if (summary->stops[stop])
            json_object_set_new(stops, stop_name(stop), json_count(summary->stops[stop]));
    return stops;
}

static json_t *blind_json(const struct profile *profile, const struct summary *summary,
                          const struct hidden_code *code)
{
    json_t *list = json_array();
    SCOPED(blind_spots) struct blind_spots spots = blind_spots_find(profile, summary, code);
    vector_each (spot, &spots)
        json_array_append_new(list, json_pack("{ss sf so so}", "kind", spot->kind, "share",
                                              spot->share, "meaning", json_text(spot->meaning),
                                              "remedy", json_text(spot->remedy)));
    return list;
}

static json_t *cuts_json(const struct summary *summary)
{
    json_t *list = json_array();
    OWNED_VECTOR cut_list cuts = summary_cuts(summary);
    vector_each (cut, &cuts)
        json_array_append_new(list, json_pack("{ss so so}", "stop", stop_name(cut->stop), "module",
                                              json_text(cut->module), "samples",
                                              json_count(cut->samples)));
    return list;
}

static json_t *losses_json(const struct profile *profile)
{
    json_t *losses = json_object();
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        json_object_set_new(losses, loss_name(cause), json_count(profile->losses[cause]));
    return losses;
}

static json_t *notes_json(const struct profile *profile)
{
    json_t *notes = json_array();
    for (const struct note *note = profile->notes.items + 1;
         note < profile->notes.items + profile->notes.count; note++)
        json_array_append_new(
            notes,
            json_pack("{so so so so so}", "kind", json_text(profile_text(profile, note->kind)),
                      "text", json_text(profile_text(profile, note->text)), "time_ns",
                      note->time_ns ? json_count(note->time_ns) : json_null(), "end_ns",
                      note->end_ns ? json_count(note->end_ns) : json_null(), "cpu",
                      note->cpu < 0 ? json_null() : json_integer(note->cpu)));
    return notes;
}

static json_t *properties_json(const struct profile *profile, const struct property *rows,
                               size_t count)
{
    json_t *properties = json_object();
    for (size_t i = 0; i < count; i++) {
        OWNED_MEMORY char *key = text_clean(profile_text(profile, rows[i].key), TEXT_FOR_DATA);
        json_object_set_new(properties, key, json_text(profile_text(profile, rows[i].value)));
    }
    return properties;
}

static json_t *shared_properties_json(const struct profile *profile)
{
    return properties_json(profile, profile->properties.items + 1, profile->properties.count - 1);
}

static json_t *inputs_json(const struct reading *reading)
{
    json_t *inputs = json_array();
    for (size_t i = 0; i < reading->input_properties.count; i++) {
        const struct input_properties *own = &reading->input_properties.items[i];
        json_array_append_new(inputs,
                              properties_json(&reading->profile, own->rows.items, own->rows.count));
    }
    if (!reading->input_properties.count)
        json_array_append_new(inputs, shared_properties_json(&reading->profile));
    return inputs;
}

static void print_json(const struct reading *reading, const struct hidden_code *code,
                       const struct private_facts *facts)
{
    const struct profile *profile = &reading->profile;
    const struct summary *summary = &reading->summary;
    const char *why_empty = blind_spots_why_empty(profile, summary);
    json_write_line(
        json_pack("{so so so sb so so so so so so so so so so so so}", "samples",
                  json_count(summary->samples), "processes", json_count(summary->pids.count),
                  "lost", json_count(profile_lost_samples(profile)), "interrupted",
                  profile->interrupted, "stops", stops_json(summary), "events",
                  events_json(profile, summary), "shard", shard_json(profile), "duration_ns",
                  json_count(summary->last_ns - summary->first_ns), "cuts", cuts_json(summary),
                  "losses", losses_json(profile), "notes", notes_json(profile), "properties",
                  shared_properties_json(profile), "input_properties", inputs_json(reading),
                  "private", private_facts_json(facts, profile), "blind",
                  blind_json(profile, summary, code), "why_empty",
                  why_empty ? json_text(why_empty) : json_null()),
        stdout);
}

static void print_field(const char *title, const char *value)
{
    if (!value)
        return;
    printf("%-11s", title);
    print_clean(value, 0, stdout);
    putchar('\n');
}

/* Each of its values: several inputs, or recordings that were joined, have one each. */
static void print_property(const char *title, const struct profile *profile, const char *key)
{
    vector_each (property, &profile->properties)
        if (property->value && strcmp(profile_text(profile, property->key), key) == 0)
            print_field(title, profile_text(profile, property->value));
}

static void print_events(const struct profile *profile, const struct summary *summary)
{
    for (event_id id = 1; id < profile->events.count; id++) {
        const struct event *event = &profile->events.items[id];
        if (event_is_bookkeeping(event))
            continue;
        uint64_t samples = summary_event_samples(summary, id);
        SCOPED(buffer) struct buffer line = {0};
        buffer_put_text(&line, profile_text(profile, event->name));
        if (event->frequency)
            buffer_put_format(&line, " at %" PRIu64 " Hz", event->frequency);
        else if (event->period > 1)
            buffer_put_format(&line, " every %" PRIu64, event->period);
        if (event->flags & EVENT_FOLLOWER)
            buffer_put_text(&line, ": read with its group's samples");
        else
            buffer_put_format(&line, ": %" PRIu64 " sample%s", samples, text_plural(samples));
        print_field("Event", buffer_text(&line));
    }
}

static void print_text(const struct profile *profile, const struct summary *summary,
                       const struct hidden_code *code, const struct private_facts *facts)
{
    print_property("Written by", profile, "producer");
    print_property("Command", profile, "command");
    print_property("Host", profile, "host");
    print_property("Labels", profile, "labels");
    print_property("Kernel", profile, "kernel");
    print_property("CPU", profile, "arch");
    print_property("Engine", profile, "engine");
    if (profile_number(profile, "shard_count", 0))
        printf("%-11sstacks only where pid %% %" PRIu64 " is %" PRIu64 "\n", "Shard",
               profile_number(profile, "shard_count", 0),
               profile_number(profile, "shard_chosen", 0));
    print_events(profile, summary);
    printf("%-11s%" PRIu64 " over %.3f s, and %" PRIu64 " lost\n", "Samples", summary->samples,
           (double)(summary->last_ns - summary->first_ns) / NS_PER_SECOND,
           profile_lost_samples(profile));
    printf("%-11s%zu\n", "Processes", summary->pids.count);
    print_field("Ending",
                profile->interrupted ? "interrupted: its writer did not finish" : "clean");
    for (size_t id = 1; id < profile->notes.count; id++)
        print_field("Note", profile_text(profile, profile->notes.items[id].text));
    OWNED_MEMORY char *headline = trust_headline(summary);
    print_field("Stacks", headline);
    trust_print_causes(profile, summary, code, 0, stdout);
    private_facts_print(facts, profile);
}

static struct error *run_info(struct call *call)
{
    struct info_command *command = call->settings;
    struct reading *reading = &command->reading;
    reading_init(reading, &call->operands);
    SCOPED(private_facts) struct private_facts facts = {0};
    TRY(reading_run(reading,
                    &(struct sink){.context = &facts, .change = private_facts_add_change}));
    struct hidden_code code =
        hidden_code_find(&reading->profile, &reading->summary, reading->names);
    if (command->json)
        print_json(reading, &code, &facts);
    else
        print_text(&reading->profile, &reading->summary, &code, &facts);
    return reading_damage(reading);
}

COMMAND({
    .name = "info",
    .summary = "say what is in a recording, and how far to trust it",
    .synopsis = "info [OPTIONS] [FILE...]",
    .examples = {{"info", "what sonde.data holds, and how far to trust it"},
                 {"info --json perf.data", "the same of perf's file"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct info_command),
    .deinit = info_command_deinit,
    .run = run_info,
});
