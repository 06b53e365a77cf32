#include "report/spread.h"

#include "profile/parallel.h"
#include "profile/time_windows.h"

unsigned spread_split(enum spread_across across)
{
    return SPLIT_PID | SPLIT_PROCESS_NAME | (across == ACROSS_THREADS ? SPLIT_TID | SPLIT_COMM : 0);
}

static uint64_t key_of(const struct owner *owner)
{
    return map_key(owner->pid, owner->tid);
}

/* An owner has a row for each name that it has had, so members go by their ids. */
static void choose_members(const struct profile *profile, const flat_rows *rows,
                           enum spread_across across, struct spread *spread, struct map *numbers)
{
    for (int takes_all = across == ACROSS_PROCESSES;
         takes_all <= (across != ACROSS_RANKS) && !numbers->count; takes_all++) {
        vector_each (row, rows) {
            bool is_member =
                takes_all ||
                (across == ACROSS_RANKS
                     ? parallel_rank_of(profile_text(profile, row->owner.process_name)) >= 0
                     : parallel_is_region(row->label));
            if (!is_member || map_get(numbers, key_of(&row->owner)))
                continue;
            vector_push(&spread->members, row->owner);
            map_set(numbers, key_of(&row->owner), spread->members.count);
        }
    }
}

static void summarise(struct spread *spread, const struct map *periods)
{
    vector_each (row, &spread->rows) {
        row->least = UINT64_MAX;
        vector_each (member, &spread->members) {
            uint64_t period =
                map_get(periods, map_key(row - spread->rows.items, member - spread->members.items));
            row->sum = add_saturating(row->sum, period);
            if (period <= row->least) {
                row->least = period;
                row->least_in = *member;
            }
            if (period >= row->most) {
                row->most = period;
                row->most_in = *member;
            }
        }
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct spread_row *a = left, *b = right;
    return COMPARE(b->sum, a->sum) ?: COMPARE(b->most, a->most) ?: COMPARE(a->routine, b->routine);
}

struct spread spread_build(const struct tally *tally, const struct measure *measure,
                           struct names *names, enum spread_across across,
                           const struct flat_settings *settings)
{
    struct spread spread = {0};
    OWNED_VECTOR flat_rows rows = flat_build(
        tally, measure, names, &(struct flat_settings){.keys = {KEY_SYMBOL}, .key_count = 1});
    SCOPED(map) struct map members = {0}, row_numbers = {0}, periods = {0};
    choose_members(tally->profile, &rows, across, &spread, &members);
    vector_each (row, &rows) {
        uint64_t member = map_get(&members, key_of(&row->owner));
        uint64_t period = (settings->by_total ? row->total : row->self).period;
        if (!member || !period)
            continue;
        if (!map_get(&row_numbers, row->routine)) {
            vector_push(&spread.rows,
                        (struct spread_row){.routine = row->routine, .module = row->module});
            map_set(&row_numbers, row->routine, spread.rows.count);
        }
        uint64_t key = map_key(map_get(&row_numbers, row->routine) - 1, member - 1);
        map_set(&periods, key, add_saturating(map_get(&periods, key), period));
    }
    summarise(&spread, &periods);
    vector_sort(&spread.rows, compare_rows);
    size_t kept = 0;
    vector_each (row, &spread.rows)
        if ((!settings->max_rows || kept < settings->max_rows) &&
            weight_percent((struct weight){.period = row->sum}, measure->total) >=
                settings->min_percent)
            spread.rows.items[kept++] = *row;
    spread.rows.count = kept;
    return spread;
}

void spread_deinit(struct spread *spread)
{
    vector_free(&spread->members);
    vector_free(&spread->rows);
}
