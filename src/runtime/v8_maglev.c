#include "runtime/v8_maglev.h"

#include "base/sort.h"

/*
 * An exit has four relocations at one pc: its script offset, inlining, reason and index. Each is a
 * tag, a step of the pc and a value, and all is written backwards. The tags differ between
 * versions, but follow one another. These are distances from the first tag.
 */
enum { SCRIPT_OFFSET = 0, INLINING = 6, REASON = 12, INDEX = 15, EXIT_BYTES = 21 };
enum { TAG_STEP = 4, LONG_TAG = 3 };

enum { SAFEPOINT_HEADER_BYTES = 16, MAX_SAFEPOINTS = 1 << 16 };

void v8_maglev_calls(const struct v8_heap *heap, uint64_t address, v8_deopt_point_list *out)
{
    uint64_t header =
        process_memory_number(heap->memory, address + heap->layout->version.safepoint_count, 8);
    uint32_t count = (uint32_t)header, sizes = header >> 32;
    bool has_exits = sizes & 1;
    size_t registers_size = sizes >> 1 & 7, pc_size = sizes >> 4 & 7, index_size = sizes >> 7 & 7;
    /* The return address, the exit plus 1, its address, a count of slots, and some registers. */
    size_t stride = pc_size + index_size + pc_size + 1 + registers_size;
    if (!has_exits || count > MAX_SAFEPOINTS)
        return;
    for (uint64_t at = address + SAFEPOINT_HEADER_BYTES; count--; at += stride) {
        uint64_t end = process_memory_number(heap->memory, at, pc_size);
        uint32_t exit = process_memory_number(heap->memory, at + pc_size, index_size);
        if (exit)
            vector_push(out, (struct v8_deopt_point){end, exit - 1});
    }
}

static int32_t value_at(const uint8_t *tag)
{
    return (int32_t)(tag[-2] | tag[-3] << 8 | tag[-4] << 16 | (uint32_t)tag[-5] << 24);
}

static bool is_exit(const uint8_t *tag, size_t index)
{
    return tag[0] % TAG_STEP == LONG_TAG && tag[-INLINING] == tag[0] + TAG_STEP &&
           tag[-REASON] == tag[0] + 2 * TAG_STEP && tag[-INDEX] == tag[0] + 3 * TAG_STEP &&
           !tag[-INLINING - 1] && !tag[-REASON - 1] && !tag[-INDEX - 1] &&
           (size_t)value_at(tag - INDEX) == index;
}

static void read_exits(struct span relocations, v8_source_position_list *out)
{
    for (size_t end = relocations.size; end >= EXIT_BYTES; end--) {
        const uint8_t *tag = relocations.bytes + end - 1;
        if (is_exit(tag, out->count))
            vector_push(out, (struct v8_source_position){value_at(tag - SCRIPT_OFFSET),
                                                         value_at(tag - INLINING)});
    }
}

/* Where @p next is within the innermost function that it shares with @p previous. */
static struct v8_source_position in_common(const v8_source_position_list *calls, int32_t previous,
                                           struct v8_source_position next)
{
    /* A call is numbered after the one that it is within. */
    for (int steps = 0; previous != next.inlining; steps++) {
        int32_t inner = MAX(previous, next.inlining);
        if ((size_t)inner >= calls->count || steps > 2 * V8_MAX_INLINING_DEPTH)
            return (struct v8_source_position){V8_NO_POSITION, V8_NOT_INLINED};
        if (inner == previous)
            previous = calls->items[inner].inlining;
        else
            next = calls->items[inner];
    }
    return next;
}

void v8_maglev_positions(struct span relocations, const v8_source_position_list *calls,
                         v8_deopt_point_list *points, v8_position_list *out)
{
    OWNED_VECTOR v8_source_position_list exits = {0};
    read_exits(relocations, &exits);
    sort_by_leading_key(points->items, points->count, sizeof *points->items);
    int32_t start = 0, previous = V8_NOT_INLINED;
    vector_each (point, points) {
        if (point->exit >= exits.count || point->end <= (uint64_t)start || point->end > INT32_MAX)
            continue;
        struct v8_source_position source = exits.items[point->exit];
        if (start)
            vector_push(out, (struct v8_position){start, in_common(calls, previous, source)});
        start = (int32_t)point->end;
        vector_push(out, (struct v8_position){start - 1, source});
        previous = source.inlining;
    }
    if (start)
        vector_push(out, (struct v8_position){start, {V8_NO_POSITION, V8_NOT_INLINED}});
}
