#include "export/html_facts.h"

#include "base/text.h"
#include "export/command_line.h"
#include "profile/marker.h"
#include "report/blind_spots.h"
#include "report/remedy.h"

enum { MAX_CUTS = 20, MAX_NOTES = 100 };

json_t *html_facts_text(const char *text)
{
    OWNED_MEMORY char *clean = text_clean(text ? text : "", TEXT_FOR_TERMINAL);
    return memory_checked(json_string_nocheck(clean));
}

static json_t *properties_json(const struct profile *profile, const char *command)
{
    static const char *const keys[] = {"host",     "kernel",      "arch",        "engine",
                                       "producer", "shard_count", "shard_chosen"};
    json_t *properties = json_pack("{so}", "command", html_facts_text(command));
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
        json_object_set_new(properties, keys[i],
                            html_facts_text(profile_property(profile, keys[i])));
    return properties;
}

static json_t *blind_json(const struct profile *profile, const struct summary *summary,
                          const struct hidden_code *code)
{
    json_t *list = json_array();
    SCOPED(blind_spots) struct blind_spots spots = blind_spots_find(profile, summary, code);
    vector_each (spot, &spots)
        json_array_append_new(list,
                              json_pack("{ss sf so so}", "kind", spot->kind, "share", spot->share,
                                        "meaning", html_facts_text(spot->meaning), "remedy",
                                        html_facts_text(spot->remedy)));
    return list;
}

static json_t *cuts_json(const struct profile *profile, const struct summary *summary,
                         const struct hidden_code *code)
{
    json_t *list = json_array();
    OWNED_VECTOR cut_list cuts = summary_cuts(summary);
    cuts.count = MIN(cuts.count, MAX_CUTS);
    vector_each (cut, &cuts) {
        OWNED_MEMORY char *remedy = remedy_for_cut(profile, code, cut);
        json_array_append_new(
            list, json_pack("{ss ss so so so}", "stop", stop_name(cut->stop), "meaning",
                            stop_meaning(cut->stop), "remedy", html_facts_text(remedy), "module",
                            html_facts_text(cut->module), "samples", json_count(cut->samples)));
    }
    return list;
}

static json_t *meanings_json(void)
{
    json_t *meanings = json_object();
    for (marker_id marker = 0; marker < MARKER_COUNT; marker++) {
        SCOPED(buffer) struct buffer label = {0};
        marker_put_label(marker, &label);
        json_object_set_new(meanings, buffer_text(&label), json_string(marker_meaning(marker)));
    }
    return meanings;
}

static json_t *losses_json(const struct profile *profile)
{
    json_t *list = json_array();
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        OWNED_MEMORY char *text = remedy_explain_loss(profile, cause);
        if (profile->losses[cause])
            json_array_append_new(
                list,
                json_pack("{so ss}", "count", json_count(profile->losses[cause]), "text", text));
    }
    return list;
}

static json_t *notes_json(const struct profile *profile)
{
    json_t *list = json_array();
    for (size_t id = 1; id < MIN(profile->notes.count, MAX_NOTES + 1); id++)
        json_array_append_new(
            list, html_facts_text(profile_text(profile, profile->notes.items[id].text)));
    return list;
}

json_t *html_facts(const struct export_context *context)
{
    const struct profile *profile = context->profile;
    const struct summary *summary = context->summary;
    struct hidden_code code = hidden_code_find(profile, summary, context->names);
    json_t *trust = json_pack(
        "{so so so so so so so so sb so so so}", "wanted",
        json_count(summary_wanted_stacks(summary)), "complete",
        json_count(summary->stops[STOP_ROOT]), "joined", json_count(summary->stops[STOP_JOINED]),
        "unknown", json_count(summary->stops[STOP_UNKNOWN]), "lost",
        json_count(profile_lost_samples(profile)), "cuts", cuts_json(profile, summary, &code),
        "losses", losses_json(profile), "notes", notes_json(profile), "interrupted",
        profile->interrupted, "damage", html_facts_text(profile->damage), "blind",
        blind_json(profile, summary, &code), "whyEmpty",
        html_facts_text(blind_spots_why_empty(profile, summary)));
    return memory_checked(json_pack("{so so so so so so}", "samples", json_count(summary->samples),
                                    "inputSamples", json_count(*context->input_samples), "filters",
                                    html_facts_text(context->filters), "properties",
                                    properties_json(profile, export_command_line(context)),
                                    "markerMeanings", meanings_json(), "trust", trust));
}
