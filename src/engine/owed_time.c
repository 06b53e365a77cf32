#include "engine/owed_time.h"

/* The first class has all below 8 µs, and each doubling has two more. */
enum { FIRST_POWER = 13 };

static struct owed_class *class_of(owed_time *owed, uint64_t length_ns)
{
    int power = 63 - __builtin_clzll(length_ns | 1);
    size_t index =
        power < FIRST_POWER ? 0 : 1 + 2 * (power - FIRST_POWER) + (length_ns >> (power - 1) & 1);
    return vector_at(owed, index);
}

void owed_time_add(owed_time *owed, uint64_t length_ns, uint64_t ns, uint64_t now)
{
    struct owed_class *class = class_of(owed, length_ns);
    if (!class->ns)
        class->since_ns = now;
    class->ns += ns;
}

uint64_t owed_time_claim(owed_time *owed, uint64_t length_ns, double share, uint64_t now)
{
    struct owed_class *class = class_of(owed, length_ns);
    uint64_t ns = share < 1 ? (uint64_t)(share * (double)class->ns) : class->ns;
    class->ns -= ns;
    class->since_ns = class->claimed_ns = now;
    return ns;
}

bool owed_time_was_claimed(owed_time *owed, uint64_t length_ns, uint64_t time_ns)
{
    return class_of(owed, length_ns)->claimed_ns > time_ns;
}

uint64_t owed_time_take_older(owed_time *owed, uint64_t time_ns)
{
    uint64_t ns = 0;
    vector_each (class, owed) {
        if (class->since_ns <= time_ns) {
            ns += class->ns;
            class->ns = 0;
        }
    }
    return ns;
}
