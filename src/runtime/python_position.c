#include "runtime/python_position.h"

enum { CODE_UNIT_BYTES = 2, MAX_CANDIDATES = 16 };
/* A few votes can all be for a stale place, if the code in the true one has not been seen yet. */
enum { TELLING_VOTES = 24, ENOUGH_VOTES = 512 };
/* How often all of a site's values are searched for code, before and after any place is trusted. */
enum { FULL_SEARCHES = 32, FEW_SEARCHES = 2 };
/* What is stale seldom changes. */
enum { VOTES_FOR_CHANGE = 5 };
/* After so many searches, only one in a few votes for the frame's place. */
enum { FIRST_SEARCHES = 1024, LATER_VOTE_PERIOD = 32 };

#define ALL_SITES UINT32_MAX

struct votes {
    uint64_t most;     /* of any place */
    uint64_t searches; /* of all places */
    uint64_t by_place[CFI_REGISTERS + PYTHON_MAX_VALUES];
};

/* A value that points into bytecode or, before 3.11, to code into whose bytecode another does. */
struct candidate {
    const struct python_code *code;
    uint64_t pointer, weight;
    uint8_t place;
};

struct search {
    struct python_places *places;
    struct python_codes *codes;
    const struct python_callers *callers;
    uint64_t time_ns;
    site_id site;                    /* 0 for all at which a sample interrupts the loop itself */
    struct votes *votes, *all_votes; /* of that site, and of ALL_SITES */
    struct python_values values;
    struct {
        struct candidate items[MAX_CANDIDATES];
        size_t count;
    } candidates;
};

static struct votes *votes_of(struct python_places *places, site_id site)
{
    struct votes *votes = map_get_pointer(&places->votes_by_site, site);
    if (!votes)
        map_set_pointer(&places->votes_by_site, site, votes = NEW(struct votes));
    return votes;
}

static bool is_known(const struct votes *votes)
{
    return votes->most >= TELLING_VOTES;
}

/*
 * How far a place is trusted, or 0. Registers are seldom stale, and where the loop was interrupted
 * each instruction has its own. A site that is not known yet goes by all the others.
 */
static uint64_t weight_of(const struct search *search, uint8_t place)
{
    bool goes_by_all = !is_known(search->votes);
    const struct votes *votes = goes_by_all ? search->all_votes : search->votes;
    uint64_t share =
        is_known(votes) && votes->by_place[place] ? 100 * votes->by_place[place] / votes->most : 0;
    if (place < CFI_REGISTERS && (!search->site || goes_by_all || share > 50))
        return 200 + 2 * share;
    return share > (goes_by_all ? 75 : 50) ? share : 0;
}

static bool is_settled(const struct search *search)
{
    return search->site && search->votes->most >= ENOUGH_VOTES;
}

static bool is_inlining(const struct search *search)
{
    return search->codes->python.layout->minor >= PYTHON_INLINING_MINOR;
}

/* The first in a register, or the only one on the stack. Failing that, where the bytecode begins.
 */
static uint64_t find_instruction(const struct python_values *values, const struct python_code *code)
{
    uint64_t found = 0;
    for (size_t i = 0; i < values->count; i++) {
        uint64_t value = values->items[i];
        if (!python_code_holds(code, value) || (found && value == code->bytecode))
            continue;
        if (found > code->bytecode && value != found)
            return code->bytecode;
        found = value;
        if (found > code->bytecode && i < values->register_count)
            break;
    }
    return found;
}

static void list_candidates(struct search *search)
{
    const struct python_values *values = &search->values;
    search->candidates.count = 0;
    for (size_t i = 0; i < values->count && search->candidates.count < MAX_CANDIDATES; i++) {
        uint64_t pointer = values->items[i];
        /* It could neither win, nor be a rival, nor get a vote. */
        if (is_settled(search) && i >= values->register_count &&
            !weight_of(search, values->places[i]))
            continue;
        const struct python_code *code = is_inlining(search)
                                             ? python_codes_holding(search->codes, pointer)
                                             : python_codes_at(search->codes, pointer);
        if (!code || (!is_inlining(search) && !(pointer = find_instruction(values, code))))
            continue;
        search->candidates.items[search->candidates.count++] =
            (struct candidate){.code = code, .pointer = pointer, .place = values->places[i]};
    }
}

/* Before 3.11 a frame that has returned is kept for the next call of the same code. */
static uint64_t code_of_old_frame(const struct search *search, uint64_t frame)
{
    return frame % 8 ? 0
                     : process_memory_number(search->codes->memory,
                                             frame + search->codes->python.layout->frame.code, 8);
}

/* Whether a candidate is where the instruction nearly always is. */
static bool has_favourite(const struct search *search)
{
    vector_each (candidate, &search->candidates) {
        uint64_t weight = weight_of(search, candidate->place);
        if (candidate->place < CFI_REGISTERS ? weight > 0 : weight > 90)
            return true;
    }
    return false;
}

/* Were the true code unknown, a stale pointer to known code would have no rival. */
static void learn_code(struct search *search, const struct stack_copy *stack)
{
    const struct python_values *values = &search->values;
    bool tries_all =
        search->votes->searches < (is_known(search->all_votes) ? FEW_SEARCHES : FULL_SEARCHES);
    search->votes->searches += tries_all;
    for (size_t i = 0; i < values->count; i++) {
        uint64_t value = values->items[i];
        if (value % 2 || value - stack->start < stack->bytes.size ||
            !(tries_all || weight_of(search, values->places[i])))
            continue;
        if (is_inlining(search))
            python_codes_search(search->codes, value);
        else
            python_codes_learn(search->codes, value);
    }
}

static bool has_run(const struct search *search, uint64_t frame, const struct python_code *code)
{
    return is_inlining(search)
               ? python_callers_have_seen(search->callers, frame, code, search->time_ns)
               : code_of_old_frame(search, frame) == code->address;
}

/* Only what is new counts, as a place that keeps the loop's outermost frame agrees every time. */
static void vote_for_frame(struct search *search)
{
    struct python_places *places = search->places;
    const struct python_values *values = &search->values;
    for (size_t i = 0; i < values->count; i++) {
        uint64_t mark = 0;
        vector_each (candidate, &search->candidates)
            if (!mark && has_run(search, values->items[i], candidate->code))
                mark = values->items[i] ^ candidate->code->cookie;
        if (!mark || places->frame_marks[values->places[i]] == mark)
            continue;
        places->frame_marks[values->places[i]] = mark;
        places->frame_votes[values->places[i]]++;
    }
    /* On a tie a register wins, as its number is lower. */
    for (size_t place = ARRAY_COUNT(places->frame_votes); place--;)
        if (places->frame_votes[place] >= places->frame_votes[places->frame_place])
            places->frame_place = place;
}

static uint64_t find_frame(struct search *search)
{
    struct python_places *places = search->places;
    if (++places->search_count < FIRST_SEARCHES || places->search_count % LATER_VOTE_PERIOD == 0)
        vote_for_frame(search);
    for (size_t i = 0; i < search->values.count; i++)
        if (search->values.places[i] == places->frame_place)
            return search->values.items[i];
    return 0;
}

static void add_vote(struct votes *votes, uint8_t place, uint64_t added)
{
    votes->by_place[place] += added;
    votes->most = MAX(votes->most, votes->by_place[place]);
}

static void vote_for_instruction(struct search *search, uint64_t frame)
{
    if (is_settled(search))
        return;
    vector_each (candidate, &search->candidates) {
        uint64_t key = map_key(search->site, candidate->place);
        uint64_t last = map_get(&search->places->last_pointers, key);
        uint64_t added = last && last != candidate->pointer ? VOTES_FOR_CHANGE : 1;
        /* Code that was never caught running gets no vote, but shows that its place changes. */
        map_set(&search->places->last_pointers, key, candidate->pointer);
        if (!has_run(search, frame, candidate->code))
            continue;
        add_vote(search->votes, candidate->place, added);
        if (search->site)
            add_vote(search->all_votes, candidate->place, added);
    }
}

static struct python_position choose(struct search *search)
{
    struct candidate *best = NULL, *best_for_line = NULL;
    vector_each (candidate, &search->candidates) {
        candidate->weight = weight_of(search, candidate->place);
        if (candidate->weight > (best ? best->weight : 0))
            best = candidate;
    }
    if (!best)
        return (struct python_position){0};
    vector_each (candidate, &search->candidates) {
        bool is_trusted = 8 * candidate->weight > 7 * MIN(best->weight, 100);
        bool is_rival = 4 * candidate->weight > 3 * best->weight ||
                        (candidate->place < CFI_REGISTERS && best->place >= CFI_REGISTERS);
        if (candidate->code != best->code && is_rival)
            return (struct python_position){0};
        /* Before 3.12 the loop also keeps where the bytecode begins. */
        if (is_trusted && candidate->code == best->code &&
            candidate->pointer != best->code->bytecode &&
            candidate->weight > (best_for_line ? best_for_line->weight : 0))
            best_for_line = candidate;
    }
    uint64_t offset = best_for_line ? best_for_line->pointer - best->code->bytecode : 0;
    return (struct python_position){
        .code = best->code,
        .line = offset ? python_lines_find(&best->code->lines, offset - CODE_UNIT_BYTES) : 0,
        .is_entry = best->code->entry_offset && offset > best->code->entry_offset};
}

/* Before any place is trusted: the code in the most places, if it has run in this frame. */
static struct python_position choose_by_majority(const struct search *search, uint64_t frame)
{
    const struct python_code *best = NULL;
    size_t most = 0;
    vector_each (candidate, &search->candidates) {
        size_t count = 0;
        vector_each (other, &search->candidates)
            count += other->code == candidate->code;
        if (count >= most && candidate->code != best)
            best = count > most ? candidate->code : NULL;
        most = MAX(most, count);
    }
    return (struct python_position){.code = best && has_run(search, frame, best) ? best : NULL,
                                    .is_inexact = true};
}

struct python_position python_position_find(struct python_places *places,
                                            struct python_codes *codes,
                                            const struct python_callers *callers,
                                            const struct mixed_walk *mixed,
                                            const struct python_activation *activation)
{
    struct search search;
    search.places = places;
    search.codes = codes;
    search.callers = callers;
    search.time_ns = mixed->time_ns;
    search.site = activation->is_interrupted ? 0 : activation->site;
    search.votes = votes_of(places, search.site);
    search.all_votes = votes_of(places, ALL_SITES);
    python_copy_values(activation, &mixed->walk, &search.values);
    list_candidates(&search);
    if (!has_favourite(&search)) {
        learn_code(&search, &mixed->walk.input->stack);
        list_candidates(&search);
    }
    uint64_t frame = find_frame(&search);
    struct python_position position = choose(&search);
    /* Otherwise the true places would miss a vote that stale ones get. */
    if (!position.code || has_run(&search, frame, position.code))
        vote_for_instruction(&search, frame);
    if (!position.code)
        position = choose(&search);
    if (!position.code && !is_known(search.votes))
        position = choose_by_majority(&search, frame);
    position.is_inexact |= position.code && !python_codes_is_certain(codes, position.code);
    /* Amid a call or a return within the loop, its pointer is still or already the neighbour's. */
    position.is_inexact |= position.code && is_inlining(&search) && activation->is_interrupted;
    position.frame = frame;
    return position;
}

void python_places_deinit(struct python_places *places)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&places->votes_by_site, &position));)
        free(map_entry_pointer(entry));
    map_deinit(&places->votes_by_site);
    map_deinit(&places->last_pointers);
}
