#include "runtime/v8_builtin_list.h"

#define FIRST_NAME "DeoptimizationEntry_Eager"

enum { WORD = 8, ISOLATE_WORDS = 8192, METADATA_BYTES = 24, ENTRY_ALIGNMENT = 32 };
enum { MIN_BUILTINS = 1000, MAX_BUILTINS = 4096 };

typedef VECTOR(uint64_t) address_list;

/*
 * An isolate has a table of their entries, and no other with so many aligned addresses of code.
 * Returns the mapping of the first, or NULL.
 */
static const struct mapping *find_entries(const struct runtime_process *process,
                                          const struct maps *maps, uint64_t roots,
                                          address_list *out)
{
    for (uint64_t i = 0, word; i < ISOLATE_WORDS && out->count < MAX_BUILTINS; i++) {
        if (!process_memory_read(process->memory, roots + i * WORD, &word, WORD))
            break;
        if (word % ENTRY_ALIGNMENT == 0 && maps_find(maps, word))
            vector_push(out, word);
        else if (out->count >= MIN_BUILTINS)
            break;
        else
            out->count = 0;
    }
    return out->count >= MIN_BUILTINS ? maps_find(maps, out->items[0]) : NULL;
}

/* The ELF address of the first place that has @p wanted, or 0. */
static uint64_t find_bytes(const struct image *image, const void *wanted, size_t size)
{
    vector_each (segment, &image->segments) {
        struct span bytes = image_bytes_at(image, segment->address);
        const uint8_t *found = bytes.size ? memmem(bytes.bytes, bytes.size, wanted, size) : NULL;
        if (found)
            return segment->address + (found - bytes.bytes);
    }
    return 0;
}

static struct v8_builtin_copy copy_at(const struct runtime_process *process,
                                      const address_list *entries)
{
    const struct image *image = binary_image(process->binary);
    uint64_t start = entries->items[0], last = start;
    vector_each (entry, entries)
        last = MAX(last, *entry);
    uint8_t bytes[MEMORY_PAGE_BYTES];
    uint64_t original = image && process_memory_read(process->memory, start, bytes, sizeof bytes)
                            ? find_bytes(image, bytes, sizeof bytes)
                            : 0;
    if (!original)
        return (struct v8_builtin_copy){0};
    return (struct v8_builtin_copy){start, last + ENTRY_ALIGNMENT - start, original - start};
}

struct v8_builtin_copy v8_builtin_copy_find(const struct runtime_process *process,
                                            const struct maps *maps, uint64_t roots)
{
    OWNED_VECTOR address_list entries = {0};
    const struct mapping *mapping = find_entries(process, maps, roots, &entries);
    return mapping && mapping->binary != process->binary ? copy_at(process, &entries)
                                                         : (struct v8_builtin_copy){0};
}

/* V8 maps its builtins a second time, next to its generated code. That mapping is the smaller. */
static uint64_t find_load_bias(const struct binary *binary, const struct maps *maps)
{
    uint64_t bias = 0, largest = 0;
    maps_each (mapping, maps) {
        if (mapping->binary == binary && mapping->end - mapping->start > largest) {
            largest = mapping->end - mapping->start;
            bias = -mapping->bias;
        }
    }
    return bias;
}

/* The table of names is among the data that the loader relocates, at the end of the binary. */
static uint64_t find_metadata(struct process_memory *memory, const struct image *image,
                              uint64_t bias)
{
    uint64_t name = find_bytes(image, FIRST_NAME, sizeof FIRST_NAME);
    for (size_t i = image->segments.count; name && i-- && !image->segments.items[i].executable;) {
        const struct segment *segment = &image->segments.items[i];
        uint64_t end = segment->address + image_bytes_at(image, segment->address).size;
        for (uint64_t at = segment->address - segment->address % WORD; at < end; at += WORD)
            if (process_memory_number(memory, at + bias, WORD) == name + bias)
                return at + bias;
    }
    return 0;
}

bool v8_builtin_list_read(const struct runtime_process *process, const struct maps *maps,
                          uint64_t roots, struct symbols *out)
{
    const struct image *image = binary_image(process->binary);
    OWNED_VECTOR address_list entries = {0};
    const struct mapping *mapping = find_entries(process, maps, roots, &entries);
    if (!image || !mapping)
        return false;
    struct v8_builtin_copy place = {.size = 1, .bias = mapping->bias};
    if (mapping->binary != process->binary)
        place = copy_at(process, &entries);
    if (!place.size)
        return false;
    uint64_t bias = find_load_bias(process->binary, maps);
    uint64_t metadata = find_metadata(process->memory, image, bias);
    for (size_t i = 0; i < entries.count; i++) {
        uint64_t name = process_memory_number(process->memory, metadata + i * METADATA_BYTES, WORD);
        struct symbol symbol = {.address = entries.items[i] + place.bias,
                                .name = span_string(image_bytes_at(image, name - bias), 0),
                                .size = ENTRY_ALIGNMENT};
        if (!*symbol.name) {
            vector_free(&out->sorted);
            return false;
        }
        symbols_add(out, symbol);
    }
    symbols_finish(out);
    for (struct symbol *at = out->sorted.items; at + 1 < out->sorted.items + out->sorted.count;
         at++)
        at->size = at[1].address - at->address;
    return true;
}
