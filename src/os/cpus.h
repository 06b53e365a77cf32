/* Sets of CPUs. */
#pragma once

#include "base/error.h"

enum { MAX_CPUS = 8192 };

/** Zero is the empty set. */
struct cpus {
    uint64_t bits[MAX_CPUS / 64];
};

/** Parse a list such as "0,2-3". */
MUST_CHECK struct error *cpus_parse(const char *text, struct cpus *out);
/** One of the kernel's lists: "online", "present" or "possible". */
MUST_CHECK struct error *cpus_read(const char *list, struct cpus *out);
/** The first CPU above @p cpu, or -1. Start with -1. */
int cpus_next(const struct cpus *cpus, int cpu);
size_t cpus_count(const struct cpus *cpus);

static inline bool cpus_has(const struct cpus *cpus, int cpu)
{
    return cpu >= 0 && cpu < MAX_CPUS && (cpus->bits[cpu / 64] >> cpu % 64 & 1);
}

static inline void cpus_add(struct cpus *cpus, int cpu)
{
    cpus->bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
}
