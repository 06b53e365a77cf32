#include "runtime/jvm_freeing.h"

#include "base/clock.h"
#include "elf/exports.h"
#include "os/proc.h"

enum { FIRST_WITHOUT_SWEEPER = 20, FIRST_EPOCH = 2, MAX_PERF_ENTRIES = 4096, MAX_HISTORY = 4096 };

/* One of the counters that jstat shows. There are none under -XX:-UsePerfData. */
static uint64_t find_perf_counter(const struct jvm_layout *layout, const char *wanted)
{
    uint64_t prologue = jvm_read(layout, 0, JVM_PERF_PROLOGUE);
    uint64_t count = jvm_read(layout, prologue, JVM_PERF_ENTRY_COUNT);
    uint64_t entry = jvm_read_position(layout, prologue, JVM_PERF_FIRST_ENTRY);
    for (uint64_t i = 0; i < MIN(count, MAX_PERF_ENTRIES); i++) {
        char name[64];
        if (process_memory_string(layout->memory,
                                  jvm_read_position(layout, entry, JVM_PERF_ENTRY_NAME), name,
                                  sizeof name) &&
            strcmp(name, wanted) == 0)
            return jvm_read_position(layout, entry, JVM_PERF_ENTRY_DATA);
        entry = jvm_read_position(layout, entry, JVM_PERF_ENTRY_LENGTH);
    }
    return 0;
}

/* Any collection may have done what a missing counter would have counted. */
static void set_counter(struct jvm_freeing *freeing, const struct jvm_layout *layout,
                        enum jvm_counter counter, uint64_t address)
{
    uint64_t collections = jvm_read(layout, 0, JVM_JAVA_HEAP) + jvm_value(layout, JVM_COLLECTIONS);
    freeing->addresses[counter] = address ? address : collections;
    freeing->sizes[counter] = address ? 8 : layout->entries[JVM_COLLECTIONS].size;
}

void jvm_freeing_init(struct jvm_freeing *freeing, const struct runtime_process *process,
                      const struct jvm_layout *layout)
{
    *freeing = (struct jvm_freeing){.memory.source = process->memory->source,
                                    .pid = process->pid,
                                    .has_sweeper = layout->version < FIRST_WITHOUT_SWEEPER};
    set_counter(freeing, layout, JVM_CLASS_UNLOADS,
                find_perf_counter(layout, "java.cls.unloadedClasses"));
    uint64_t cycles = image_find_symbol(binary_image(process->binary),
                                        freeing->has_sweeper ? "_ZN14NMethodSweeper11_traversalsE"
                                                             : "_ZN9CodeCache9_gc_epochE");
    set_counter(freeing, layout, JVM_CODE_CYCLES, cycles ? cycles + process->load_bias : 0);
    freeing->watches_sweeper = freeing->has_sweeper && !cycles;

    /* Counters that still have their first values have had them all along. */
    struct jvm_counts first = {.values[JVM_CODE_CYCLES] =
                                   cycles && !freeing->has_sweeper ? FIRST_EPOCH : 0};
    vector_push(&freeing->history, first);
    jvm_freeing_update(freeing, monotonic_ns());
}

void jvm_freeing_deinit(struct jvm_freeing *freeing)
{
    process_memory_deinit(&freeing->memory);
    vector_free(&freeing->history);
}

static const struct jvm_counts *latest(const struct jvm_freeing *freeing)
{
    return &freeing->history.items[freeing->history.count - 1];
}

/* It starts soon after the VM can run Java, or under -Xint never. */
static void find_sweeper(struct jvm_freeing *freeing)
{
    if (freeing->sweeper_tid || monotonic_ns() < freeing->next_search_ns)
        return;
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(freeing->pid, &tids);
    for (size_t i = 0; i < tids.count && !freeing->sweeper_tid; i++) {
        OWNED_MEMORY char *name = proc_read_comm(freeing->pid, tids.items[i]);
        if (name && strcmp(name, "Sweeper thread") == 0)
            freeing->sweeper_tid = tids.items[i];
    }
    freeing->search_pause_ns = 2 * freeing->search_pause_ns + NS_PER_MS;
    freeing->next_search_ns = monotonic_ns() + freeing->search_pause_ns;
}

/* Before it frees code, the sweeper sleeps while the stacks are scanned, which updates its time. */
static uint64_t read_sweeper_runs(struct jvm_freeing *freeing, uint64_t time_ns)
{
    uint64_t known_ns = latest(freeing)->values[JVM_SWEEPER_RUNS], run_ns = 0;
    if (!freeing->watches_sweeper || freeing->sweeper_read_ns > time_ns)
        return known_ns;
    find_sweeper(freeing);
    freeing->sweeper_read_ns = monotonic_ns();
    if (!freeing->sweeper_tid)
        return known_ns;
    proc_read_run_time(freeing->pid, freeing->sweeper_tid, &run_ns);
    return run_ns ?: known_ns + 1; /* where the kernel does not tell, it may always have run */
}

static bool read_counter(struct jvm_freeing *freeing, enum jvm_counter counter, uint64_t time_ns,
                         struct jvm_counts *counts)
{
    freeing->memory.sample_ns = time_ns;
    return process_memory_read(&freeing->memory, freeing->addresses[counter],
                               &counts->values[counter], freeing->sizes[counter]);
}

static void note_counts(struct jvm_freeing *freeing, struct jvm_counts counts)
{
    if (memcmp(counts.values, latest(freeing)->values, sizeof counts.values) == 0)
        return;
    counts.seen_ns = monotonic_ns();
    if (freeing->history.count == MAX_HISTORY) {
        /* The first entry stays, for samples that are older than all the others. */
        struct jvm_counts *items = freeing->history.items;
        memmove(items + 1, items + MAX_HISTORY / 2 + 1, (MAX_HISTORY / 2 - 1) * sizeof *items);
        freeing->history.count = MAX_HISTORY / 2;
    }
    vector_push(&freeing->history, counts);
}

void jvm_freeing_update_classes(struct jvm_freeing *freeing, uint64_t time_ns)
{
    struct jvm_counts counts = *latest(freeing);
    if (read_counter(freeing, JVM_CLASS_UNLOADS, time_ns, &counts))
        note_counts(freeing, counts);
}

void jvm_freeing_update(struct jvm_freeing *freeing, uint64_t time_ns)
{
    struct jvm_counts counts = {0};
    if (!read_counter(freeing, JVM_CLASS_UNLOADS, time_ns, &counts) ||
        !read_counter(freeing, JVM_CODE_CYCLES, time_ns, &counts))
        return;
    counts.values[JVM_SWEEPER_RUNS] = read_sweeper_runs(freeing, time_ns);
    note_counts(freeing, counts);
}

/* At most how far a counter has moved since @p time_ns. */
static uint64_t growth(const struct jvm_freeing *freeing, enum jvm_counter counter,
                       uint64_t time_ns)
{
    size_t seen_before = vector_rank(&freeing->history, seen_ns, time_ns);
    return latest(freeing)->values[counter] -
           freeing->history.items[seen_before - 1].values[counter];
}

bool jvm_freeing_kept_classes(const struct jvm_freeing *freeing, uint64_t time_ns)
{
    return !growth(freeing, JVM_CLASS_UNLOADS, time_ns);
}

bool jvm_freeing_kept_code(const struct jvm_freeing *freeing, uint64_t time_ns)
{
    uint64_t cycles = growth(freeing, JVM_CODE_CYCLES, time_ns);
    if (freeing->watches_sweeper)
        return !growth(freeing, JVM_SWEEPER_RUNS, time_ns);
    /* The sweeper frees code two traversals after it was on a stack, or one after unloading. */
    return !cycles ||
           (cycles == 1 && freeing->has_sweeper && jvm_freeing_kept_classes(freeing, time_ns));
}
