#include "record/lineage.h"

#include "unwind/unwind.h"

enum { MOST_LINKS = 1 << 17, NEAR_NS = 2500 * 1000, PHASE_NS = 200 * 1000 * 1000, PHASE_LOOKS = 4 };

struct lineage_link {
    struct level caller; /* frame 0 is the root's. Its mark is 0 once it has varied. */
    uint64_t first_ns, last_ns;
    uint64_t sole_until_ns; /* with a rival: up to when it is trusted, or 0 */
    uint64_t own_mark;      /* 0 once it has varied */
    uint32_t looks;
    bool has_rival;      /* another caller was seen too */
    bool do_marks_recur; /* of a place: one of its marks has a rival */
};

static uint64_t place_key(int32_t tid, const struct level *level)
{
    return hash_mix(hash_mix(map_key(tid, level->frame)) + level->sp);
}

static bool is_same_place(const struct level *a, const struct level *b)
{
    return a->frame == b->frame && a->sp == b->sp;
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
    if (!link->has_rival && !is_same_place(&link->caller, caller)) {
        link->has_rival = true;
        /* A new phase of the program casts no doubt on a long one before it. */
        if (link->looks >= PHASE_LOOKS && link->last_ns > link->first_ns + PHASE_NS)
            link->sole_until_ns = MIN(link->last_ns, sighting->start_ns);
    }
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
    return link && link->first_ns < time_ns &&
           time_ns < (link->has_rival ? link->sole_until_ns : link->last_ns);
}

/* A short call is often seen on one side only. The calls around it must still be vouched for. */
static bool is_near(const struct lineage_link *call, uint64_t time_ns)
{
    return call && call->caller.frame && call->first_ns < time_ns + NEAR_NS &&
           time_ns < call->last_ns + NEAR_NS;
}

static bool find_caller(const struct lineage *lineage, int32_t tid, uint64_t time_ns,
                        struct level *level)
{
    uint64_t key = place_key(tid, level);
    const struct lineage_link *place = find(&lineage->by_place, key);
    const struct lineage_link *call =
        level->mark ? find(&lineage->by_mark, key ^ level->mark) : NULL;
    if (!place)
        return false;
    /* A mark that was never seen hints at another caller, unless this one keeps changing it. */
    bool is_strange =
        level->mark && (call ? !is_same_place(&call->caller, &place->caller)
                             : place->own_mark || place->looks < LINEAGE_ENOUGH_LOOKS);
    bool is_known = (vouches(place, time_ns) && !is_strange) ||
                    (vouches(call, time_ns) && !place->do_marks_recur) ||
                    (is_near(call, time_ns) && !place->has_rival);
    if (is_known)
        *level = call ? call->caller : place->caller;
    return is_known;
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
