#include "profile/heap_ledger.h"

#include <math.h>

struct process_heap {
    struct map blocks;               /* from a number to an index plus one */
    uint64_t anon_bytes, file_bytes; /* resident */
};

static void amount_add(struct heap_amount *sum, struct heap_amount more, int sign)
{
    sum->samples += sign * more.samples;
    sum->bytes += sign * more.bytes;
    sum->allocations += sign * more.allocations;
    sum->variance += sign * more.variance;
}

/* A fraction of an allocation is rounded at random, so that sums have no bias. */
static struct heap_amount amount_of(const struct heap_block *block)
{
    struct heap_amount amount = {.samples = 1, .bytes = block->period, .allocations = 1};
    if (block->size && block->period > block->size) {
        amount.allocations = (block->period + hash_mix(block->number) % block->size) / block->size;
        amount.variance = (double)block->period * (block->period - block->size);
    }
    return amount;
}

static void pass_on(struct heap_ledger *ledger, struct sample sample, struct heap_amount amount,
                    uint64_t size, const struct sink *sink)
{
    struct profile *profile = ledger->profile;
    struct sample_field fields[] = {
        {.value = amount.allocations, .name = profile_intern(profile, FIELD_ALLOCATIONS)},
        {.value = round(MIN(sqrt(MAX(amount.variance, 0)), 1e18)),
         .name = profile_intern(profile, FIELD_ERROR),
         .unit = UNIT_BYTES},
        {.value = size, .name = profile_intern(profile, FIELD_SIZE), .unit = UNIT_BYTES}};
    sample.period = amount.bytes;
    sample.repeats = amount.samples - 1;
    sample.fields = fields;
    sample.field_count = ARRAY_COUNT(fields) - !size;
    sink->sample(sink->context, &sample);
}

static struct sample sample_of(struct heap_ledger *ledger, size_t account, enum heap_event kind)
{
    struct heap_origin origin = ledger->origins.items[account];
    return (struct sample){.time_ns = ledger->now_ns,
                           .event = heap_event_intern(ledger->profile, kind, ledger->interval),
                           .thread = origin.thread,
                           .stack = origin.stack,
                           .stop = origin.stop,
                           .cpu = -1};
}

/* An account's part in the peak is saved only when it next changes, so a new peak costs nothing. */
static struct heap_account *settled_account(struct heap_ledger *ledger, size_t index)
{
    struct heap_account *account = vector_at(&ledger->accounts, index);
    if (account->peaks_seen != ledger->peaks)
        account->at_peak = account->live;
    account->peaks_seen = ledger->peaks;
    return account;
}

static void note_level(struct heap_ledger *ledger)
{
    if (ledger->now_ns < ledger->start_ns)
        return;
    if (!ledger->peaks || ledger->bytes > ledger->peak_bytes) {
        ledger->peaks++;
        ledger->peak_bytes = ledger->bytes;
        ledger->peak_ns = ledger->now_ns;
    }
    heap_levels_add(&ledger->profile->heap_levels, ledger->now_ns, ledger->bytes,
                    ledger->rss_bytes);
}

static void advance(struct heap_ledger *ledger, uint64_t time_ns)
{
    if (!ledger->peaks && ledger->now_ns < ledger->start_ns && time_ns >= ledger->start_ns) {
        ledger->now_ns = ledger->start_ns;
        note_level(ledger);
    }
    ledger->now_ns = MAX(ledger->now_ns, time_ns);
}

static void deduct(struct heap_ledger *ledger, size_t account, struct heap_amount amount,
                   const struct sink *sink)
{
    amount_add(&settled_account(ledger, account)->live, amount, -1);
    ledger->bytes -= amount.bytes;
    amount.samples = 1;
    if (ledger->passes_frees && ledger->now_ns >= ledger->start_ns)
        pass_on(ledger, sample_of(ledger, account, HEAP_FREE), amount, 0, sink);
}

/* Only a mapping is freed in part. 0 is all of it. */
static void free_block(struct heap_ledger *ledger, struct process_heap *heap, uint32_t number,
                       uint64_t bytes, const struct sink *sink)
{
    uint64_t position = map_get(&heap->blocks, number);
    if (!position)
        return;
    struct heap_block *block = &ledger->blocks.items[position - 1];
    if (bytes && bytes < block->size && block->size == block->period) {
        block->period = block->size -= bytes;
        deduct(ledger, block->account, (struct heap_amount){.bytes = bytes}, sink);
        return;
    }
    deduct(ledger, block->account, amount_of(block), sink);
    map_set(&heap->blocks, number, 0);
    vector_push(&ledger->unused_blocks, position - 1);
}

static void add_block(struct heap_ledger *ledger, struct process_heap *heap,
                      const struct sample *sample, uint32_t number, const struct sink *sink)
{
    free_block(ledger, heap, number, 0, sink);
    struct heap_origin origin = {
        .thread = sample->thread, .stack = sample->stack, .stop = sample->stop};
    struct heap_block block = {.size = heap_sample_number(ledger->profile, sample, FIELD_SIZE),
                               .period = sample->period,
                               .account = row_set_intern(&ledger->origins, origin),
                               .number = number};
    size_t index = ledger->unused_blocks.count
                       ? ledger->unused_blocks.items[--ledger->unused_blocks.count]
                       : ledger->blocks.count;
    *vector_at(&ledger->blocks, index) = block;
    map_set(&heap->blocks, number, index + 1);
    struct heap_amount amount = amount_of(&block);
    struct heap_account *account = settled_account(ledger, block.account);
    amount_add(&account->allocated, amount, 1);
    amount_add(&account->live, amount, 1);
    ledger->bytes += amount.bytes;
    if (sink->sample)
        pass_on(ledger, *sample, amount, block.size, sink);
}

/* What a process has not freed by its exit is what `live` is asked for. An exec frees it all. */
static void end_process(struct heap_ledger *ledger, int32_t pid, bool is_exec,
                        const struct sink *sink)
{
    OWNED_MEMORY struct process_heap *heap = map_get_pointer(&ledger->heaps_by_pid, (uint32_t)pid);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&heap->blocks, &position));) {
        const struct heap_block *block = &ledger->blocks.items[entry->value - 1];
        struct heap_amount amount = amount_of(block);
        struct heap_account *account = settled_account(ledger, block->account);
        if (is_exec) {
            deduct(ledger, block->account, amount, sink);
        } else {
            amount_add(&account->live, amount, -1);
            amount_add(&account->left, amount, ledger->now_ns >= ledger->start_ns);
            ledger->bytes -= amount.bytes;
        }
        vector_push(&ledger->unused_blocks, entry->value - 1);
    }
    ledger->rss_bytes -= heap->anon_bytes + heap->file_bytes;
    ledger->file_bytes -= heap->file_bytes;
    map_deinit(&heap->blocks);
    map_set(&ledger->heaps_by_pid, (uint32_t)pid, 0);
}

static void set_rss(struct heap_ledger *ledger, struct process_heap *heap, bool is_files,
                    uint64_t bytes)
{
    uint64_t *part = is_files ? &heap->file_bytes : &heap->anon_bytes;
    ledger->rss_bytes += bytes - *part;
    ledger->file_bytes += is_files ? bytes - *part : 0;
    *part = bytes;
    if (ledger->now_ns >= ledger->start_ns && ledger->rss_bytes > ledger->top_rss_bytes) {
        ledger->top_rss_bytes = ledger->rss_bytes;
        ledger->bytes_at_top_rss = ledger->bytes;
        ledger->file_bytes_at_top_rss = ledger->file_bytes;
    }
}

void heap_ledger_add(struct heap_ledger *ledger, const struct sample *sample,
                     const struct sink *sink)
{
    const struct event *event = &ledger->profile->events.items[sample->event];
    enum heap_event kind = event_heap_kind(event);
    uint32_t number = heap_sample_number(ledger->profile, sample, FIELD_BLOCK);
    /* A snapshot holds sums. */
    if (!event_is_bookkeeping(event) && (kind != HEAP_ALLOC || !number)) {
        if (sink->sample)
            sink->sample(sink->context, sample);
        return;
    }
    ledger->interval = event->period;
    advance(ledger, MIN(sample->time_ns, ledger->end_ns));
    if (sample->time_ns > ledger->end_ns)
        return;
    int32_t pid = ledger->profile->threads.items[sample->thread].pid;
    struct process_heap *heap = map_get_pointer(&ledger->heaps_by_pid, (uint32_t)pid);
    if (!heap)
        map_set_pointer(&ledger->heaps_by_pid, (uint32_t)pid, heap = NEW(struct process_heap));
    if (kind == HEAP_ALLOC)
        add_block(ledger, heap, sample, number, sink);
    else if (kind == HEAP_FREE)
        free_block(ledger, heap, number, sample->period, sink);
    else if (kind == HEAP_ANON_RSS || kind == HEAP_FILE_RSS)
        set_rss(ledger, heap, kind == HEAP_FILE_RSS, sample->period);
    else if (kind == HEAP_EXIT || kind == HEAP_EXEC)
        end_process(ledger, pid, kind == HEAP_EXEC, sink);
    note_level(ledger);
}

void heap_ledger_sum_up(struct heap_ledger *ledger, enum heap_event kind, const struct sink *sink)
{
    for (size_t i = 0; i < ledger->accounts.count; i++) {
        const struct heap_account *account = settled_account(ledger, i);
        struct heap_amount amount = kind == HEAP_ALLOC  ? account->allocated
                                    : kind == HEAP_PEAK ? account->at_peak
                                                        : account->live;
        amount_add(&amount, account->left, kind == HEAP_LIVE);
        if (amount.samples)
            pass_on(ledger, sample_of(ledger, i, kind), amount, 0, sink);
    }
}

void heap_ledger_regroup(struct heap_ledger *ledger, heap_regrouping *regrouped, void *context)
{
    struct heap_ledger new = {0};
    OWNED_VECTOR VECTOR(uint32_t) moves = {0};
    for (size_t i = 0; i < ledger->accounts.count; i++) {
        const struct heap_account *account = settled_account(ledger, i);
        struct heap_origin origin = ledger->origins.items[i];
        uint32_t pid = ledger->profile->threads.items[origin.thread].pid;
        origin =
            regrouped(context, origin, map_get(&ledger->heaps_by_pid, pid), account->live.samples);
        uint32_t index = row_set_intern(&new.origins, origin);
        vector_push(&moves, index);
        struct heap_account *sum = vector_at(&new.accounts, index);
        amount_add(&sum->allocated, account->allocated, 1);
        amount_add(&sum->live, account->live, 1);
        amount_add(&sum->at_peak, account->at_peak, 1);
        amount_add(&sum->left, account->left, 1);
        sum->peaks_seen = ledger->peaks;
    }
    vector_each (block, &ledger->blocks)
        block->account = moves.items[block->account];
    row_set_free(&ledger->origins);
    vector_free(&ledger->accounts);
    ledger->origins = new.origins;
    ledger->accounts = new.accounts;
}

void heap_ledger_describe(const struct heap_ledger *ledger, struct profile *profile)
{
    if (!ledger->peaks)
        return;
    profile_set_number(profile, "heap_peak_bytes", ledger->peak_bytes);
    profile_set_number(profile, "heap_peak_ns", ledger->peak_ns);
    profile_set_number(profile, "top_rss_bytes", ledger->top_rss_bytes);
    profile_set_number(profile, "heap_bytes_at_top_rss", ledger->bytes_at_top_rss);
    profile_set_number(profile, "file_bytes_at_top_rss", ledger->file_bytes_at_top_rss);
}

void heap_ledger_finish(struct heap_ledger *ledger, const struct sink *sink)
{
    if (!ledger->interval)
        return;
    /* A process can live on long after its last allocation. */
    advance(ledger, MIN(ledger->start_ns, profile_number(ledger->profile, "end_ns", 0)));
    heap_ledger_describe(ledger, ledger->profile);
    if (ledger->peaks) {
        heap_ledger_sum_up(ledger, HEAP_LIVE, sink);
        heap_ledger_sum_up(ledger, HEAP_PEAK, sink);
    }
    heap_ledger_deinit(ledger);
}

void heap_ledger_deinit(struct heap_ledger *ledger)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&ledger->heaps_by_pid, &position));) {
        OWNED_MEMORY struct process_heap *heap = map_entry_pointer(entry);
        map_deinit(&heap->blocks);
    }
    map_deinit(&ledger->heaps_by_pid);
    row_set_free(&ledger->origins);
    vector_free(&ledger->accounts);
    vector_free(&ledger->blocks);
    vector_free(&ledger->unused_blocks);
    *ledger = (struct heap_ledger){.profile = ledger->profile,
                                   .start_ns = ledger->start_ns,
                                   .end_ns = ledger->end_ns,
                                   .passes_frees = ledger->passes_frees};
}
