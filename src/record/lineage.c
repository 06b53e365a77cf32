#include "record/lineage.h"

#include "unwind/unwind.h"

enum { MOST_LINKS = 1 << 17 };

struct lineage_link {
    struct level caller; /* frame 0 is the root's. Its mark is 0 once it has varied. */
    uint64_t first_ns, last_ns;
    uint64_t own_mark; /* 0 once it has varied */
    uint32_t looks;
    bool has_rival;      /* another caller was seen too */
    bool do_marks_recur; /* of a place: one of its marks has a rival */
};

static uint64_t place_key(int32_t tid, const struct level *level)
{
    return hash_mix(hash_mix(map_key(tid, level->frame)) + level->sp);
}

static struct lineage_link *find(const struct lineage_table *table, uint64_t key)
{
    size_t index = map_get(&table->indexes, key);
    return index ? &table->links.items[index - 1] : NULL;
}

static struct lineage_link *note(struct lineage_table *table, uint64_t key, uint64_t mark,
                                 const struct level *caller, const struct sighting *sighting)
{
    struct lineage_link *link = find(table, key);
    if (!link) {
        link = vector_at(&table->links, table->links.count);
        *link = (struct lineage_link){*caller, .own_mark = mark};
        map_set(&table->indexes, key, table->links.count);
    }
    link->has_rival |= link->caller.frame != caller->frame || link->caller.sp != caller->sp;
    if (link->caller.mark != caller->mark)
        link->caller.mark = 0;
    if (link->own_mark != mark)
        link->own_mark = 0;
    /* Anything may have happened while nobody looked. */
    if (link->last_ns < sighting->watched_ns) {
        link->first_ns = UINT64_MAX;
        link->looks = 0;
    }
    link->first_ns = MIN(link->first_ns, sighting->end_ns);
    link->last_ns = MAX(link->last_ns, sighting->start_ns);
    link->looks += sighting->is_live;
    return link;
}

static void table_deinit(struct lineage_table *table)
{
    map_deinit(&table->indexes);
    vector_free(&table->links);
}

void lineage_add(struct lineage *lineage, const struct sighting *sighting)
{
    /* Most marks never come back. Their places remember what speaks against a join. */
    if (lineage->by_mark.links.count > MOST_LINKS)
        table_deinit(&lineage->by_mark);
    for (const struct level *at = sighting->levels; at < sighting->levels + sighting->count; at++) {
        map_expect(&lineage->by_place.indexes, place_key(sighting->tid, at));
        map_expect(&lineage->by_mark.indexes, place_key(sighting->tid, at) ^ at->mark);
    }
    static const struct level root;
    for (size_t i = 0; i + !sighting->reaches_root < sighting->count; i++) {
        const struct level *level = &sighting->levels[i];
        const struct level *caller = i + 1 < sighting->count ? level + 1 : &root;
        uint64_t key = place_key(sighting->tid, level);
        struct lineage_link *place = note(&lineage->by_place, key, level->mark, caller, sighting);
        if (level->mark)
            place->do_marks_recur |=
                note(&lineage->by_mark, key ^ level->mark, level->mark, caller, sighting)
                    ->has_rival;
    }
}

static bool vouches(const struct lineage_link *link, uint64_t time_ns)
{
    return link && !link->has_rival && link->first_ns < time_ns && time_ns < link->last_ns;
}

static bool find_caller(const struct lineage *lineage, int32_t tid, uint64_t time_ns,
                        struct level *level)
{
    uint64_t key = place_key(tid, level);
    const struct lineage_link *place = find(&lineage->by_place, key);
    const struct lineage_link *call =
        level->mark ? find(&lineage->by_mark, key ^ level->mark) : NULL;
    if (!place || place->do_marks_recur)
        return false;
    /* A mark that was never seen hints at another caller, unless this one keeps changing it. */
    bool is_strange =
        level->mark && !call && (place->own_mark || place->looks < LINEAGE_ENOUGH_LOOKS);
    if (!vouches(call, time_ns) && (is_strange || !vouches(place, time_ns)))
        return false;
    *level = call ? call->caller : place->caller;
    return true;
}

bool lineage_extend(const struct lineage *lineage, int32_t tid, struct level level,
                    uint64_t time_ns, frame_list *frames)
{
    size_t count = frames->count;
    while (frames->count - count < UNWIND_MOST_FRAMES &&
           find_caller(lineage, tid, time_ns, &level)) {
        if (!level.frame)
            return true;
        vector_push(frames, level.frame);
    }
    frames->count = count;
    return false;
}

bool lineage_is_full(const struct lineage *lineage)
{
    return lineage->by_place.links.count > MOST_LINKS;
}

void lineage_deinit(struct lineage *lineage)
{
    table_deinit(&lineage->by_place);
    table_deinit(&lineage->by_mark);
}
