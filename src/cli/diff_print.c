#include "cli/diff_print.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/trust.h"

#include <inttypes.h>

static size_t row_count(const struct diff *diff, uint64_t most_rows)
{
    return most_rows ? MIN(most_rows, diff->rows.count) : diff->rows.count;
}

static void print_side(const struct diff *diff, enum diff_side side)
{
    printf("%-8s", side == DIFF_BEFORE ? "Before" : "After");
    print_clean(diff->event, 0, stdout);
    if (diff->counts_time)
        printf(": %.3f s", diff->sides[side].cost / NS_PER_SECOND);
    else
        printf(": %.0f", diff->sides[side].cost);
    if (diff->sides[side].runs > 1)
        printf(" a run, over %" PRIu64 " runs and", diff->sides[side].runs);
    else
        fputs(" in", stdout);
    printf(" %" PRIu64 " sample%s\n", diff->sides[side].samples,
           text_plural(diff->sides[side].samples));
}

static void print_header(const struct diff *diff)
{
    print_side(diff, DIFF_BEFORE);
    print_side(diff, DIFF_AFTER);
    size_t changed = 0;
    vector_each (row, &diff->rows)
        changed += diff_row_change(diff, row)->is_significant;
    printf("Noise   sampling, and %.1f%% from run to run (%s)%s\n", 100 * diff->noise,
           diff->noise > diff->settings.noise ? "seen among the functions" : "assumed",
           diff->has_times ? "" : "; without times, drift is not allowed for");
    printf("\nThe %s %s of %zu of %zu function%s changed beyond noise, at %g%% confidence.\n\n",
           diff->settings.by_total ? "total" : "self",
           diff->settings.is_absolute ? "cost" : "share", changed, diff->rows.count,
           text_plural(diff->rows.count), 100 * diff->settings.confidence);
}

void diff_print_table(const struct diff *diff, uint64_t most_rows)
{
    print_header(diff);
    int width = diff->settings.is_absolute ? 12 : 7;
    printf("%*s %*s %*s  %*s  %-7s  Symbol\n", width, "Before", width, "After", width, "Change",
           2 * width + 4, "Interval", "Verdict");
    size_t shown = 0;
    vector_each (row, &diff->rows) {
        const struct change_estimate *change = diff_row_change(diff, row);
        if (change->before <= 0 && change->after <= 0)
            continue;
        if (shown++ == row_count(diff, most_rows))
            break;
        struct diff_texts texts = diff_texts_of(diff, change);
        const char *direction = change->after > change->before ? "grew" : "shrank";
        printf("%*s %*s %*s  %*s .. %*s  %-7s  %s\n", width, texts.before, width, texts.after,
               width, texts.change, width, texts.low, width, texts.high,
               change->is_significant ? direction : "noise", row->name);
    }
}

static json_t *change_json(const struct diff *diff, const struct change_estimate *change)
{
    double scale = diff->settings.is_absolute ? 1 : 100;
    return json_pack("{sf sf sf sf sf sb}", "before", scale * change->before, "after",
                     scale * change->after, "change", scale * (change->after - change->before),
                     "low", scale * change->low, "high", scale * change->high, "significant",
                     change->is_significant);
}

static json_t *side_json(const struct diff *diff, enum diff_side side)
{
    return json_pack("{so so sf}", "runs", json_count(diff->sides[side].runs), "samples",
                     json_count(diff->sides[side].samples), "cost", diff->sides[side].cost);
}

void diff_print_json(const struct diff *diff, uint64_t most_rows)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < row_count(diff, most_rows); i++) {
        const struct diff_row *row = &diff->rows.items[i];
        json_t *object =
            json_pack("{so so}", "symbol", json_text(row->name), "module", json_text(row->module));
        json_object_update_new(object, change_json(diff, diff_row_change(diff, row)));
        json_array_append_new(rows, object);
    }
    const char *absolute_unit = diff->counts_time ? "ns" : "events";
    json_write_line(json_pack("{so ss ss sf sf so so so}", "event", json_text(diff->event), "of",
                              diff->settings.by_total ? "total" : "self", "unit",
                              diff->settings.is_absolute ? absolute_unit : "percent", "confidence",
                              100 * diff->settings.confidence, "noise", 100 * diff->noise, "before",
                              side_json(diff, DIFF_BEFORE), "after", side_json(diff, DIFF_AFTER),
                              "rows", rows),
                    stdout);
}
