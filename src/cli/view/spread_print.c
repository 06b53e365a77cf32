#include "cli/view/spread_print.h"

#include "base/json.h"
#include "base/text.h"
#include "report/parallel_waits.h"

#define MIN_WAITING_PERCENT 5

static const char *const nouns[] = {
    [ACROSS_THREADS] = "thread", [ACROSS_PROCESSES] = "process", [ACROSS_RANKS] = "rank"};

static int32_t number_of(const struct tally *tally, const struct owner *owner,
                         enum spread_across across)
{
    if (across == ACROSS_RANKS)
        return parallel_rank_of(profile_text(tally->profile, owner->process_name));
    return across == ACROSS_THREADS ? owner->tid : owner->pid;
}

static struct amount_text format(const struct measure *measure, double amount)
{
    return measure->unit == UNIT_NANOSECONDS ? duration_format(amount)
                                             : unit_format(measure->unit, amount);
}

void spread_print_table(const struct tally *tally, const struct measure *measure,
                        struct names *names, enum spread_across across,
                        const struct flat_settings *settings)
{
    SCOPED(spread) struct spread spread = spread_build(tally, measure, names, across, settings);
    size_t count = spread.members.count;
    if (!count) {
        puts("No process has a rank: that takes an MPI library, and a recording of Sonde's own.");
        return;
    }
    printf("%s cost in each of %zu %s%s\n", settings->by_total ? "Total" : "Self", count,
           nouns[across], count > 1 && across == ACROSS_PROCESSES ? "es" : text_plural(count));
    printf("%10s %10s %10s %10s %9s %9s  Symbol\n", "Least", "Mean", "Most", "Most/Mean",
           "Least in", "Most in");
    vector_each (row, &spread.rows) {
        double mean = (double)row->sum / count;
        printf("%10s %10s %10s %10.2f %9d %9d  %s\n", format(measure, row->least).text,
               format(measure, mean).text, format(measure, row->most).text, row->most / mean,
               number_of(tally, &row->least_in, across), number_of(tally, &row->most_in, across),
               names_label(names, row->routine));
    }
}

void spread_print_json(const struct tally *tally, const struct measures *measures,
                       struct names *names, enum spread_across across,
                       const struct flat_settings *settings)
{
    json_t *rows = json_array();
    vector_each (measure, measures) {
        SCOPED(spread) struct spread spread = spread_build(tally, measure, names, across, settings);
        vector_each (row, &spread.rows) {
            const char *symbol =
                profile_text(tally->profile, names_routine(names, row->routine)->name);
            json_array_append_new(
                rows, json_pack("{so so so so so so so so si si}", "symbol", json_text(symbol),
                                "qualifier", json_text(names_qualifier(names, row->routine)),
                                "module", json_text(profile_text(tally->profile, row->module)),
                                "event", json_text(measure->name), "members",
                                json_count(spread.members.count), "least", json_count(row->least),
                                "mean", json_count(row->sum / spread.members.count), "most",
                                json_count(row->most), "least_in",
                                number_of(tally, &row->least_in, across), "most_in",
                                number_of(tally, &row->most_in, across)));
        }
    }
    json_write_line(json_pack("{so}", "rows", rows), stdout);
}

void spread_print_hint(const struct tally *tally, const struct measure *measure)
{
    const struct profile *profile = tally->profile;
    struct weight waiting = {0};
    bool has_ranks = false;
    for (size_t i = 0; i < tally->keys.count; i++) {
        const struct tally_key *key = &tally->keys.items[i];
        const struct function *leaf =
            profile_function(profile, profile->stacks.items[key->stack].frame);
        const char *name = profile_text(profile, leaf->symbol);
        if (text_starts_with(name, PARALLEL_WAIT_PREFIX) && measure_has(measure, key->event)) {
            weight_add(&waiting, tally->weights.items[i]);
            has_ranks |= strstr(name, "MPI") != NULL;
        }
    }
    const char *noun = nouns[has_ranks ? ACROSS_RANKS : ACROSS_THREADS];
    if (weight_percent(waiting, measure->total) >= MIN_WAITING_PERCENT)
        printf("%.1f%% is %ss that spin while they wait for others; --across %s shows the least, "
               "mean and most of each function\n",
               weight_percent(waiting, measure->total), noun, noun);
}
