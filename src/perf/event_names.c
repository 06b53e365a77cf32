#include "perf/event_names.h"

#include <strings.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

/* Newer than some of the kernel headers that Sonde builds with. */
enum { SOFTWARE_CGROUP_SWITCHES = 11 };

static const struct named_event {
    uint32_t type, config;
    const char *name, *alias;
} named_events[] = {
    {HARDWARE(CPU_CYCLES), "cycles", "cpu-cycles"},
    {HARDWARE(INSTRUCTIONS), "instructions"},
    {HARDWARE(CACHE_REFERENCES), "cache-references"},
    {HARDWARE(CACHE_MISSES), "cache-misses"},
    {HARDWARE(BRANCH_INSTRUCTIONS), "branches", "branch-instructions"},
    {HARDWARE(BRANCH_MISSES), "branch-misses"},
    {HARDWARE(BUS_CYCLES), "bus-cycles"},
    {HARDWARE(STALLED_CYCLES_FRONTEND), "stalled-cycles-frontend", "idle-cycles-frontend"},
    {HARDWARE(STALLED_CYCLES_BACKEND), "stalled-cycles-backend", "idle-cycles-backend"},
    {HARDWARE(REF_CPU_CYCLES), "ref-cycles"},
    {SOFTWARE(CPU_CLOCK), "cpu-clock"},
    {SOFTWARE(TASK_CLOCK), "task-clock"},
    {SOFTWARE(PAGE_FAULTS), "page-faults", "faults"},
    {SOFTWARE(PAGE_FAULTS_MIN), "minor-faults"},
    {SOFTWARE(PAGE_FAULTS_MAJ), "major-faults"},
    {SOFTWARE(CONTEXT_SWITCHES), "context-switches", "cs"},
    {SOFTWARE(CPU_MIGRATIONS), "cpu-migrations", "migrations"},
    {SOFTWARE(ALIGNMENT_FAULTS), "alignment-faults"},
    {SOFTWARE(EMULATION_FAULTS), "emulation-faults"},
    {PERF_TYPE_SOFTWARE, SOFTWARE_CGROUP_SWITCHES, "cgroup-switches"},
    {SOFTWARE(DUMMY), "dummy"},
};

/* The words of a cache event. The usual one comes first. */
typedef const char *const spellings[5];

static spellings caches[] = {
    [PERF_COUNT_HW_CACHE_L1D] = {"L1-dcache", "l1-d", "l1d", "L1-data"},
    [PERF_COUNT_HW_CACHE_L1I] = {"L1-icache", "l1-i", "l1i", "L1-instruction"},
    [PERF_COUNT_HW_CACHE_LL] = {"LLC", "L2"},
    [PERF_COUNT_HW_CACHE_DTLB] = {"dTLB", "d-tlb", "Data-TLB"},
    [PERF_COUNT_HW_CACHE_ITLB] = {"iTLB", "i-tlb", "Instruction-TLB"},
    [PERF_COUNT_HW_CACHE_BPU] = {"branch", "bpu", "btb", "bpc"},
    [PERF_COUNT_HW_CACHE_NODE] = {"node"},
};
static spellings operations[] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"load", "loads", "read"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"store", "stores", "write"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetch", "prefetches"},
};
static spellings results[] = {
    [PERF_COUNT_HW_CACHE_RESULT_ACCESS] = {"refs", "reference", "ops", "access"},
    [PERF_COUNT_HW_CACHE_RESULT_MISS] = {"misses", "miss"},
};

static uint64_t cache_config(unsigned cache, unsigned operation, unsigned result)
{
    return cache | operation << 8 | result << 16;
}

/* Step over one of the words and the dash after it. @p row is left alone if there is none. */
static bool take_word(const char **text, spellings *rows, size_t count, unsigned *row)
{
    for (size_t i = 0; i < count; i++) {
        for (const char *const *word = rows[i]; *word; word++) {
            size_t length = strlen(*word);
            if (strncasecmp(*text, *word, length) != 0)
                continue;
            const char *rest = *text + length;
            if (*rest && (*rest != '-' || !rest[1]))
                continue;
            *text = *rest ? rest + 1 : rest;
            *row = i;
            return true;
        }
    }
    return false;
}

static bool find_cache_event(const char *name, struct perf_event_attr *attr)
{
    unsigned cache, operation = PERF_COUNT_HW_CACHE_OP_READ;
    unsigned result = PERF_COUNT_HW_CACHE_RESULT_ACCESS;
    if (!take_word(&name, caches, ARRAY_COUNT(caches), &cache))
        return false;
    take_word(&name, operations, ARRAY_COUNT(operations), &operation);
    take_word(&name, results, ARRAY_COUNT(results), &result);
    if (*name)
        return false;
    attr->type = PERF_TYPE_HW_CACHE;
    attr->config = cache_config(cache, operation, result);
    return true;
}

static bool find_raw_event(const char *name, struct perf_event_attr *attr)
{
    if (name[0] != 'r')
        return false;
    const char *digits = name + (strncmp(name, "r0x", 3) == 0 ? 3 : 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (!length || length > 16 || digits[length])
        return false;
    attr->type = PERF_TYPE_RAW;
    attr->config = strtoull(digits, NULL, 16);
    return true;
}

bool event_name_find(const char *name, struct perf_event_attr *attr)
{
    for (size_t i = 0; i < ARRAY_COUNT(named_events); i++) {
        const struct named_event *event = &named_events[i];
        if (strcmp(name, event->name) == 0 || (event->alias && strcmp(name, event->alias) == 0)) {
            attr->type = event->type;
            attr->config = event->config;
            return true;
        }
    }
    return find_cache_event(name, attr) || find_raw_event(name, attr);
}

static void list_cache_events(struct event_list *list, unsigned cache, unsigned operation)
{
    const char *name = caches[cache][0], *one = operations[operation][0];
    const char *many = operations[operation][1];
    struct perf_event_attr attr = {.type = PERF_TYPE_HW_CACHE};
    attr.config = cache_config(cache, operation, PERF_COUNT_HW_CACHE_RESULT_ACCESS);
    vector_push(list,
                (struct event_spec){.name = string_format("%s-%s", name, many), .attr = attr});
    attr.config = cache_config(cache, operation, PERF_COUNT_HW_CACHE_RESULT_MISS);
    vector_push(
        list, (struct event_spec){.name = string_format("%s-%s-misses", name, one), .attr = attr});
}

void event_names_list(struct event_list *list)
{
    for (size_t i = 0; i < ARRAY_COUNT(named_events); i++) {
        const struct named_event *event = &named_events[i];
        vector_push(list,
                    (struct event_spec){.name = string_copy(event->name),
                                        .attr = {.type = event->type, .config = event->config}});
    }
    for (unsigned cache = 0; cache < ARRAY_COUNT(caches); cache++) {
        for (unsigned operation = 0; operation < ARRAY_COUNT(operations); operation++)
            list_cache_events(list, cache, operation);
    }
}

const char *event_name_alias(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(named_events); i++) {
        if (strcmp(name, named_events[i].name) == 0)
            return named_events[i].alias;
    }
    return NULL;
}
