#include "runtime/jvm_code_cache.h"

#include "base/clock.h"

enum { MAX_HEAPS = 8, MAX_HOPS = 4096, FREE_SEGMENT = 0xff, MAX_COPIED_BYTES = 64 << 20 };

void jvm_code_cache_init(struct jvm_code_cache *cache, struct jvm_methods *methods)
{
    const struct jvm_layout *layout = methods->layout;
    *cache = (struct jvm_code_cache){.methods = methods};
    uint64_t array = jvm_read(layout, 0, JVM_CODE_HEAPS);
    uint64_t count = jvm_read(layout, array, JVM_ARRAY_LENGTH);
    uint64_t items = jvm_read(layout, array, JVM_ARRAY_DATA);
    for (uint64_t i = 0; i < MIN(count, MAX_HEAPS); i++) {
        uint64_t heap = process_memory_number(layout->memory, items + 8 * i, 8);
        uint64_t memory = heap + jvm_value(layout, JVM_HEAP_MEMORY);
        uint64_t segmap = heap + jvm_value(layout, JVM_HEAP_SEGMAP);
        vector_push(&cache->heaps,
                    (struct jvm_code_heap){
                        .start = jvm_read(layout, memory, JVM_SPACE_START),
                        .end = jvm_read(layout, memory, JVM_SPACE_END),
                        .segmap = jvm_read(layout, segmap, JVM_SPACE_START),
                        .log2_segment = jvm_read(layout, heap, JVM_HEAP_LOG2_SEGMENT) % 64,
                    });
    }
}

static size_t copied_bytes(const struct jvm_blob *blob)
{
    return sizeof *blob + blob->code.bytes.size + blob->points.count * sizeof(struct jvm_point) +
           blob->scopes.count * sizeof(struct jvm_scope);
}

static void forget_blobs(struct jvm_code_cache *cache, size_t first, size_t end)
{
    if (first == end)
        return;
    struct jvm_known_blob *items = cache->blobs.items;
    for (size_t i = first; i < end; i++) {
        cache->copied_bytes -= copied_bytes(items[i].blob);
        jvm_blob_destroy(items[i].blob);
    }
    memmove(items + first, items + end, (cache->blobs.count - end) * sizeof *items);
    cache->blobs.count -= end - first;
}

void jvm_code_cache_deinit(struct jvm_code_cache *cache)
{
    forget_blobs(cache, 0, cache->blobs.count);
    vector_free(&cache->blobs);
    vector_free(&cache->heaps);
}

static const struct jvm_code_heap *find_heap(const struct jvm_code_cache *cache, uint64_t address)
{
    vector_each (heap, &cache->heaps)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}

bool jvm_code_cache_holds(const struct jvm_code_cache *cache, uint64_t address)
{
    return find_heap(cache, address);
}

/* The segment map has a byte for each segment, which says how far to go back towards its block. */
static struct jvm_blob *read_blob_around(const struct jvm_code_cache *cache, uint64_t address,
                                         uint64_t time_ns)
{
    const struct jvm_layout *layout = cache->methods->layout;
    const struct jvm_code_heap *heap = find_heap(cache, address);
    if (!heap)
        return NULL;
    uint64_t segment = (address - heap->start) >> heap->log2_segment;
    uint8_t back = FREE_SEGMENT;
    for (int hops = 0; back; hops++, segment -= back)
        if (hops == MAX_HOPS ||
            !process_memory_read(layout->memory, heap->segmap + segment, &back, 1) ||
            back == FREE_SEGMENT || back > segment)
            return NULL;
    uint64_t block = heap->start + (segment << heap->log2_segment);
    if (!jvm_read(layout, block, JVM_BLOCK_IS_USED))
        return NULL;
    OWNED(jvm_blob)
    struct jvm_blob *blob =
        jvm_blob_read(cache->methods, block + jvm_value(layout, JVM_SIZE_OF_BLOCK), time_ns);
    return blob && address - blob->address < blob->size && !layout->memory->error ? MOVE(blob)
                                                                                  : NULL;
}

static void remember(struct jvm_code_cache *cache, struct jvm_blob *blob)
{
    if (cache->copied_bytes > MAX_COPIED_BYTES)
        forget_blobs(cache, 0, cache->blobs.count);
    size_t end = vector_rank(&cache->blobs, address, blob->address + blob->size - 1), first = end;
    for (; first; first--) {
        const struct jvm_blob *before = cache->blobs.items[first - 1].blob;
        if (before->address + before->size <= blob->address)
            break;
    }
    forget_blobs(cache, first, end);
    vector_reserve(&cache->blobs, cache->blobs.count + 1);
    struct jvm_known_blob *at = cache->blobs.items + first;
    memmove(at + 1, at, (cache->blobs.count++ - first) * sizeof *at);
    *at = (struct jvm_known_blob){blob->address, blob};
    cache->copied_bytes += copied_bytes(blob);
}

static struct jvm_blob *learn(struct jvm_code_cache *cache, uint64_t address, uint64_t time_ns)
{
    struct jvm_freeing *freeing = cache->methods->freeing;
    struct jvm_blob *blob = read_blob_around(cache, address, time_ns);
    if (!blob)
        return NULL;
    jvm_freeing_update(freeing, cache->methods->layout->memory->newest_ns);
    if (!jvm_freeing_kept_code(freeing, time_ns)) {
        /* If it is newer than the sample, some of the pages that were read may be older than it. */
        jvm_blob_destroy(blob);
        process_memory_refresh(cache->methods->layout->memory);
        if (!(blob = read_blob_around(cache, address, time_ns)))
            return NULL;
    }
    blob->seen_ns = monotonic_ns();
    remember(cache, blob);
    return blob;
}

/* The counters mostly save a read. Once the process is gone, what it last showed must do. */
static bool is_still_there(const struct jvm_code_cache *cache, const struct jvm_blob *blob)
{
    const struct jvm_layout *layout = cache->methods->layout;
    const struct jvm_freeing *freeing = cache->methods->freeing;
    bool is_method = jvm_blob_is_method(blob);
    bool was_kept =
        !is_method || (blob->alive_ns && jvm_freeing_kept_code(freeing, blob->alive_ns));
    if (was_kept && is_method)
        return true;
    return jvm_blob_is_current(blob, layout) || (layout->memory->error && was_kept);
}

struct jvm_blob *jvm_code_cache_find(struct jvm_code_cache *cache, uint64_t address,
                                     uint64_t time_ns)
{
    size_t rank = vector_rank(&cache->blobs, address, address);
    struct jvm_blob *blob = rank ? cache->blobs.items[rank - 1].blob : NULL;
    if (!blob || address - blob->address >= blob->size || !is_still_there(cache, blob))
        blob = learn(cache, address, time_ns);
    if (!blob)
        return NULL;
    if (blob->seen_ns > time_ns && jvm_freeing_kept_code(cache->methods->freeing, time_ns))
        blob->seen_ns = time_ns;
    if (jvm_blob_was_there(blob, time_ns))
        blob->alive_ns = MAX(blob->alive_ns, time_ns);
    return blob;
}
