#include "base/sort.h"

#include "base/memory.h"

#include <string.h>

enum { DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS };

struct keyed {
    uint64_t key;
    size_t index;
};

static void sort_by_digit(const struct keyed *from, struct keyed *to, size_t count, unsigned shift)
{
    size_t starts[DIGIT_VALUES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].key >> shift) % DIGIT_VALUES + 1]++;
    for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].key >> shift) % DIGIT_VALUES]++] = from[i];
}

void sort_by_leading_key(void *items, size_t count, size_t item_size)
{
    OWNED_MEMORY struct keyed *keys = memory_resize(NULL, count, sizeof *keys);
    uint64_t varying_bits = 0;
    bool sorted = true;
    for (size_t i = 0; i < count; i++) {
        keys[i].index = i;
        memcpy(&keys[i].key, (char *)items + i * item_size, sizeof keys[i].key);
        varying_bits |= keys[i].key ^ keys[0].key;
        sorted &= !i || keys[i - 1].key <= keys[i].key;
    }
    if (sorted)
        return;

    OWNED_MEMORY void *spare = memory_resize(NULL, count, MAX(item_size, sizeof *keys));
    struct keyed *from = keys, *to = spare;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying_bits >> shift) % DIGIT_VALUES == 0)
            continue;
        sort_by_digit(from, to, count, shift);
        struct keyed *result = to;
        to = from;
        from = result;
    }
    if (from != keys)
        memcpy(keys, from, count * sizeof *keys);
    memcpy(spare, items, count * item_size);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)items + i * item_size, (char *)spare + keys[i].index * item_size, item_size);
}
