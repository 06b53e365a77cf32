#include "cli/view/trust.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_CAUSES = 10 };

void print_clean(const char *text, int width, FILE *out)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    fprintf(out, "%-*s", width, clean);
}

char *trust_headline(const struct summary *summary)
{
    uint64_t wanted = summary_wanted_stacks(summary);
    if (!wanted)
        return string_copy(summary->stops[STOP_UNKNOWN] ? "stacks of unknown completeness"
                                                        : "no stacks");
    /* Rounded down: 100% means all. */
    double complete = floor(1000.0 * summary->stops[STOP_ROOT] / wanted) / 10;
    if (!summary->stops[STOP_JOINED])
        return string_format("%.1f%% of stacks are complete", complete);
    return string_format("%.1f%% of stacks are complete and %.1f%% joined to inferred callers",
                         complete, 100.0 * summary->stops[STOP_JOINED] / wanted);
}

static void print_cut(const struct cut *cut, double percent, const char *remedy, FILE *out)
{
    fprintf(out, "  %5.1f%% %s", percent, stop_name(cut->stop));
    if (*cut->module) {
        fputs(" in ", out);
        print_clean(cut->module, 0, out);
    }
    fprintf(out, ": %s\n", stop_meaning(cut->stop));
    if (remedy)
        fprintf(out, "         remedy: %s\n", remedy);
}

void trust_print_causes(const struct profile *profile, const struct summary *summary,
                        double min_percent, FILE *out)
{
    OWNED_VECTOR cut_list cuts = summary_cuts(summary);
    const char *last_remedy[STOP_COUNT] = {0};
    for (size_t i = 0; i < MIN(cuts.count, MAX_CAUSES); i++) {
        const struct cut *cut = &cuts.items[i];
        double percent = 100.0 * cut->samples / summary_wanted_stacks(summary);
        if (percent < min_percent)
            break;
        const char *remedy = cut_remedy(cut);
        print_cut(cut, percent, remedy == last_remedy[cut->stop] ? NULL : remedy, out);
        last_remedy[cut->stop] = remedy;
    }
    if (summary->stops[STOP_OUT_OF_SCOPE])
        fprintf(out, "  %6" PRIu64 " %s: %s\n", summary->stops[STOP_OUT_OF_SCOPE],
                stop_name(STOP_OUT_OF_SCOPE), stop_meaning(STOP_OUT_OF_SCOPE));
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        if (profile->losses[cause])
            fprintf(out, "  %6" PRIu64 " %s\n", profile->losses[cause],
                    loss_explanation(cause, profile->losses[cause]));
}
