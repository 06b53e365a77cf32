#include "cli/view/diff_print.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/view/trust.h"
#include "profile/short_names.h"

#include <inttypes.h>

static size_t row_count(const struct diff *diff, uint64_t max_rows)
{
    return max_rows ? MIN(max_rows, diff->rows.count) : diff->rows.count;
}

static void print_side(const struct diff *diff, enum diff_side side)
{
    printf("%-8s", side == DIFF_BEFORE ? "Before" : "After");
    print_clean(diff->event, 0, stdout);
    printf(": %s", unit_format(diff->unit, diff->sides[side].cost).text);
    if (diff->sides[side].runs > 1)
        printf(" a run, over %" PRIu64 " runs and", diff->sides[side].runs);
    else
        fputs(" in", stdout);
    printf(" %" PRIu64 " sample%s", diff->sides[side].samples,
           text_plural(diff->sides[side].samples));
    if (diff->sides[side].outliers)
        printf("; %" PRIu64 " outlying run%s left out", diff->sides[side].outliers,
               text_plural(diff->sides[side].outliers));
    putchar('\n');
}

static bool is_spread_measured(const struct diff *diff)
{
    return MIN(diff->sides[DIFF_BEFORE].runs, diff->sides[DIFF_AFTER].runs) >=
           DIFF_MIN_RUNS_FOR_SPREAD;
}

static void print_whole(const struct diff *diff)
{
    if (diff->scale == SCALE_COUNT) {
        printf("The whole cost cannot be compared: %s.\n", gate_whole_obstacle(diff));
        return;
    }
    const struct change_estimate *whole = &diff->whole.estimate;
    printf("The whole cost of a %s %s: %+.1f%% (%+.1f%% .. %+.1f%%).\n",
           diff->scale == SCALE_RUN ? "run" : "second",
           whole->is_significant ? growth_verdict(&diff->whole) : "is within noise",
           diff_points(diff, whole->after - whole->before), diff_points(diff, whole->low),
           diff_points(diff, whole->high));
    if (diff->unsampled.points > 0) {
        OWNED_MEMORY char *growth = gate_describe_unsampled(diff);
        printf("That is by the samples alone: %s.\n", growth);
    }
}

static void print_noise(const struct diff *diff)
{
    if (is_spread_measured(diff))
        fputs("Noise   the runs' own spread", stdout);
    else
        printf("Noise   sampling, and %.1f%% from run to run (%s)", 100 * diff->noise,
               diff->noise > diff->settings.noise ? "seen among the functions" : "assumed");
    puts(diff->has_times ? "" : "; without times, drift is not allowed for");
    if (diff->reference.is_confirmed)
        printf("Common  %+.1f%% in %zu function%s, taken for %s and allowed for\n",
               100 * (diff->reference.factor - 1), diff->reference.count,
               text_plural(diff->reference.count),
               diff->scale == SCALE_RUN ? "the machine's drift" : "another amount of work");
}

static void print_header(const struct diff *diff, const struct gate *gate)
{
    print_whole(diff);
    if (gate->verdict == GATE_COULD_NOT_COMPARE) {
        fputs("Could not compare: ", stdout);
        print_clean(gate->reason, 0, stdout);
        puts(".");
    }
    putchar('\n');
    print_side(diff, DIFF_BEFORE);
    print_side(diff, DIFF_AFTER);
    print_noise(diff);
    size_t changed = 0;
    vector_each (row, &diff->rows)
        changed += row->growth.estimate.is_significant;
    printf("\nThe %s cost of %zu of %zu function%s changed beyond noise, at %g%% confidence.\n",
           diff->settings.by_total ? "total" : "self", changed, diff->rows.count,
           text_plural(diff->rows.count), 100 * diff->settings.confidence);
    printf("The smallest growth that could have been seen in every function is %.1f points",
           gate->detectable);
    if (!gate_whole_obstacle(diff))
        printf(", and in the whole %.1f%%", diff_points(diff, diff->whole.estimate.detectable));
    puts(".\nA point is 1% of the whole cost before.\n");
}

void diff_print_table(const struct diff *diff, const struct gate *gate, uint64_t max_rows,
                      bool has_full_names)
{
    print_header(diff, gate);
    SCOPED(short_names) struct short_names names = {0};
    for (size_t i = 0; !has_full_names && i < diff->rows.count; i++)
        short_names_add(&names, diff->rows.items[i].name);
    int width = diff->settings.is_absolute ? 12 : 7;
    printf("%*s %*s %*s  %*s  %-7s  Symbol\n", width, "Before", width, "After", width, "Change",
           2 * width + 4, "Interval", "Verdict");
    size_t shown = 0;
    vector_each (row, &diff->rows) {
        const struct change_estimate *change = &row->growth.estimate;
        if (change->before <= 0 && change->after <= 0)
            continue;
        if (shown++ == row_count(diff, max_rows))
            break;
        struct diff_texts texts = diff_texts_of(diff, change);
        printf("%*s %*s %*s  %*s .. %*s  %-7s  %s\n", width, texts.before, width, texts.after,
               width, texts.change, width, texts.low, width, texts.high,
               growth_verdict(&row->growth), short_names_get(&names, row->name));
    }
}

static json_t *change_json(const struct change_estimate *change, double scale)
{
    return json_pack("{sf sf sf sf sf sf sb}", "before", scale * change->before, "after",
                     scale * change->after, "change", scale * (change->after - change->before),
                     "low", scale * change->low, "high", scale * change->high, "detectable",
                     scale * change->detectable, "significant", change->is_significant);
}

static json_t *growth_json(const struct diff *diff, const struct growth *growth)
{
    json_t *object = change_json(&growth->estimate, diff_points(diff, 1));
    json_object_set_new(object, "verdict", json_string(growth_verdict(growth)));
    return object;
}

static json_t *side_json(const struct diff *diff, enum diff_side side)
{
    return json_pack("{so so so sf}", "runs", json_count(diff->sides[side].runs), "outliers",
                     json_count(diff->sides[side].outliers), "samples",
                     json_count(diff->sides[side].samples), "cost", diff->sides[side].cost);
}

static json_t *rows_json(const struct diff *diff, uint64_t max_rows)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < row_count(diff, max_rows); i++) {
        const struct diff_row *row = &diff->rows.items[i];
        OWNED_MEMORY char *symbol = string_format("%.*s", (int)row->symbol_length, row->name);
        json_t *object =
            json_pack("{so so}", "symbol", json_text(symbol), "module", json_text(row->module));
        const char *rest = row->name + row->symbol_length;
        if (*rest)
            json_object_set_new(object, "qualifier",
                                json_stringn(rest + strlen(" ("), strlen(rest) - strlen(" ()")));
        json_object_update_new(object,
                               change_json(&row->measured, diff->settings.is_absolute ? 1 : 100));
        json_object_set_new(object, "growth", growth_json(diff, &row->growth));
        json_array_append_new(rows, object);
    }
    return rows;
}

static json_t *verdict_json(enum gate_verdict verdict, const char *reason)
{
    static const char *const names[] = {[GATE_PASSED] = "passed",
                                        [GATE_REGRESSED] = "regressed",
                                        [GATE_COULD_NOT_COMPARE] = "could not compare"};
    return json_pack("{ss so}", "verdict", names[verdict], "reason", json_text(reason));
}

void diff_print_json(const struct diff *diff, const struct gate *gate, uint64_t max_rows)
{
    static const char *const scales[] = {
        [SCALE_RUN] = "run", [SCALE_SECOND] = "second", [SCALE_COUNT] = "count"};
    static const char *const units[] = {
        [UNIT_COUNT] = "events", [UNIT_NANOSECONDS] = "ns", [UNIT_BYTES] = "bytes"};
    json_t *object = verdict_json(gate->verdict, gate->reason);
    json_object_update_new(
        object,
        json_pack("{ss sf so so ss so ss ss sf sf so so so}", "scale", scales[diff->scale],
                  "detectable", gate->detectable, "whole",
                  diff->scale == SCALE_COUNT ? json_null() : growth_json(diff, &diff->whole),
                  "common_factor",
                  diff->reference.is_confirmed ? json_real(diff->reference.factor) : json_null(),
                  "spread", is_spread_measured(diff) ? "measured" : "assumed", "event",
                  json_text(diff->event), "of", diff->settings.by_total ? "total" : "self", "unit",
                  diff->settings.is_absolute ? units[diff->unit] : "percent", "confidence",
                  100 * diff->settings.confidence, "noise", 100 * diff->noise, "before",
                  side_json(diff, DIFF_BEFORE), "after", side_json(diff, DIFF_AFTER), "rows",
                  rows_json(diff, max_rows)));
    json_write_line(object, stdout);
}

void diff_print_json_failure(const char *reason)
{
    json_t *object = verdict_json(GATE_COULD_NOT_COMPARE, reason);
    json_object_set_new(object, "rows", json_array());
    json_write_line(object, stdout);
}
