#include "cli/view/trust.h"

#include "base/text.h"
#include "cli/cli.h"
#include "report/blind_spots.h"
#include "report/heap_facts.h"
#include "report/remedy.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_CAUSES = 10 };

void print_clean(const char *text, int width, FILE *out)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    fprintf(out, "%-*s", width, clean);
}

/* Folded stacks mark the stacks that are cut, and say nothing of the others. */
static char *headline_with_unknown(const struct summary *summary, uint64_t wanted)
{
    uint64_t unknown = summary->stops[STOP_UNKNOWN];
    uint64_t cut = wanted - unknown - summary->stops[STOP_ROOT] - summary->stops[STOP_JOINED];
    return string_format("%.1f%% of stacks are cut and %.1f%% of unknown completeness",
                         100.0 * cut / wanted, 100.0 * unknown / wanted);
}

char *trust_headline(const struct summary *summary)
{
    uint64_t wanted = summary_wanted_stacks(summary);
    if (!wanted)
        return string_copy(summary->stops[STOP_UNKNOWN] ? "stacks of unknown completeness"
                                                        : "no stacks");
    if (summary->stops[STOP_UNKNOWN])
        return headline_with_unknown(summary, wanted);
    /* Rounded down: 100% means all. */
    double complete = floor(1000.0 * summary->stops[STOP_ROOT] / wanted) / 10;
    if (!summary->stops[STOP_JOINED])
        return string_format("%.1f%% of stacks are complete", complete);
    return string_format("%.1f%% of stacks are complete and %.1f%% joined to inferred callers",
                         complete, 100.0 * summary->stops[STOP_JOINED] / wanted);
}

/* Several kinds of blind spot, and the engine's notes, each ask for that in their own words. */
static const char *gist_of(const char *remedy)
{
    bool asks_for_kernel =
        remedy && (strstr(remedy, "paranoid=1") || strstr(remedy, "paranoid to 1"));
    return asks_for_kernel ? "paranoid=1" : remedy;
}

/* Unless it is among those that were @p said. */
static void print_remedy(const char *remedy, struct strings *said, FILE *out)
{
    size_t said_before = strings_count(said);
    if (strings_intern(said, gist_of(remedy)) < said_before)
        return;
    fputs("         remedy: ", out);
    print_clean(remedy, 0, out);
    putc('\n', out);
}

static void print_blind_spots(const struct profile *profile, const struct summary *summary,
                              const struct hidden_code *code, struct strings *said, FILE *out)
{
    const char *why_empty = blind_spots_why_empty(profile, summary);
    if (why_empty) {
        fputs("  no samples: ", out);
        print_clean(why_empty, 0, out);
        putc('\n', out);
    }
    SCOPED(blind_spots) struct blind_spots spots = blind_spots_find(profile, summary, code);
    vector_each (spot, &spots) {
        fprintf(out, "  %5.1f%% %s: ", spot->share, spot->kind);
        print_clean(spot->meaning, 0, out);
        putc('\n', out);
        if (!why_empty || !strstr(why_empty, spot->remedy))
            print_remedy(spot->remedy, said, out);
    }
}

static void print_cut(const struct cut *cut, double percent, FILE *out)
{
    fprintf(out, "  %5.1f%% %s", percent, stop_name(cut->stop));
    if (*cut->module) {
        fputs(" in ", out);
        print_clean(cut->module, 0, out);
    }
    fprintf(out, ": %s\n", stop_meaning(cut->stop));
}

void trust_print_causes(const struct profile *profile, const struct summary *summary,
                        const struct hidden_code *code, double min_percent, FILE *out)
{
    SCOPED(strings) struct strings heap_facts = {0};
    heap_facts_gather(profile, &heap_facts);
    for (string_id id = 1; id < strings_count(&heap_facts); id++) {
        fputs("  ", out);
        print_clean(strings_get(&heap_facts, id), 0, out);
        putc('\n', out);
    }
    SCOPED(strings) struct strings said = {0};
    vector_each (note, &profile->notes)
        strings_intern(&said, gist_of(profile_text(profile, note->text)));
    print_blind_spots(profile, summary, code, &said, out);
    OWNED_VECTOR cut_list cuts = summary_cuts(summary);
    for (size_t i = 0; i < MIN(cuts.count, MAX_CAUSES); i++) {
        const struct cut *cut = &cuts.items[i];
        double percent = 100.0 * cut->samples / summary_wanted_stacks(summary);
        if (percent < min_percent)
            break;
        print_cut(cut, percent, out);
        OWNED_MEMORY char *remedy = remedy_for_cut(profile, code, cut);
        print_remedy(remedy, &said, out);
    }
    if (summary->stops[STOP_OUT_OF_SCOPE])
        fprintf(out, "  %6" PRIu64 " %s: %s\n", summary->stops[STOP_OUT_OF_SCOPE],
                stop_name(STOP_OUT_OF_SCOPE), stop_meaning(STOP_OUT_OF_SCOPE));
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        if (!profile->losses[cause])
            continue;
        OWNED_MEMORY char *text = remedy_explain_loss(profile, cause);
        fprintf(out, "  %6" PRIu64 " %s\n", profile->losses[cause], text);
    }
}

bool trust_say_how_to_name(const struct profile *profile, const struct summary *summary,
                           const struct hidden_code *code)
{
    SCOPED(blind_spots) struct blind_spots spots = blind_spots_find(profile, summary, code);
    vector_each (spot, &spots) {
        if (strcmp(spot->kind, "unnamed_code") != 0)
            continue;
        fflush(stdout);
        cli_say("%.1f%% is %s; %s", spot->share, spot->meaning, spot->remedy);
        return true;
    }
    return false;
}
