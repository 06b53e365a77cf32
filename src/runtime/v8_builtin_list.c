#include "runtime/v8_builtin_list.h"

#define FIRST_NAME "DeoptimizationEntry_Eager"

enum { WORD = 8, ISOLATE_WORDS = 8192, METADATA_BYTES = 24, ENTRY_ALIGNMENT = 32 };
enum { MIN_BUILTINS = 1000, MAX_BUILTINS = 4096 };

typedef VECTOR(uint64_t) address_list;

/* An isolate has a table of their entries. No other has so many aligned addresses of code. */
static void find_entries(const struct runtime_process *process, const struct maps *maps,
                         uint64_t root_register, address_list *out)
{
    for (uint64_t i = 0, word; i < ISOLATE_WORDS && out->count < MAX_BUILTINS; i++) {
        if (!process_memory_read(process->memory, root_register + i * WORD, &word, WORD))
            break;
        const struct mapping *mapping = word % ENTRY_ALIGNMENT ? NULL : maps_find(maps, word);
        if (mapping && mapping->binary == process->binary)
            vector_push(out, word + mapping->bias);
        else if (out->count >= MIN_BUILTINS)
            break;
        else
            out->count = 0;
    }
}

static uint64_t find_first_name(const struct image *image)
{
    vector_each (segment, &image->segments) {
        struct span bytes = image_bytes_at(image, segment->address);
        const uint8_t *found =
            bytes.size ? memmem(bytes.bytes, bytes.size, FIRST_NAME, sizeof FIRST_NAME) : NULL;
        if (found)
            return segment->address + (found - bytes.bytes);
    }
    return 0;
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
    uint64_t name = find_first_name(image);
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
                          uint64_t root_register, struct symbols *out)
{
    const struct image *image = binary_image(process->binary);
    OWNED_VECTOR address_list entries = {0};
    find_entries(process, maps, root_register, &entries);
    if (!image || entries.count < MIN_BUILTINS)
        return false;
    uint64_t bias = find_load_bias(process->binary, maps);
    uint64_t metadata = find_metadata(process->memory, image, bias);
    for (size_t i = 0; i < entries.count; i++) {
        uint64_t name = process_memory_number(process->memory, metadata + i * METADATA_BYTES, WORD);
        struct symbol symbol = {.address = entries.items[i],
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
