#include "runtime/jitdump.h"

#include "base/text.h"

/* V8 adds the size of the ELF header behind which perf once put the code. */
enum { V8_ADDRESS_SHIFT = 0x40, EH_FRAME_HDR_VERSION = 1, EH_FRAME_ALIGNMENT = 8 };

struct line_search {
    uint64_t address; /* by the record's own addresses */
    struct span
        script; /* if not empty, it stands for file names of its length that are all alike */
    struct span file;
    uint32_t line;
};

/* V8's names end in " SCRIPT:LINE:COLUMN". */
static struct span script_in_name(const char *name)
{
    const char *end = strrchr(name, ':'), *start = strchr(name, ' ');
    end = end ? memrchr(name, ':', end - name) : NULL;
    if (!start || !end || end <= start)
        return (struct span){0};
    return (struct span){.bytes = (const uint8_t *)start + 1, .size = end - start - 1};
}

static bool is_printable(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.bytes[i] < ' ')
            return false;
    return text.size;
}

/* False if the entries are not well formed. */
static bool find_line(struct cursor entries, uint64_t count, struct line_search *search)
{
    struct span previous = {0};
    uint64_t best = 0;
    search->line = 0;
    for (; count && !entries.failed; count--) {
        uint64_t address = cursor_u64(&entries);
        uint32_t line = cursor_u32(&entries);
        cursor_u32(&entries); /* The discriminator. */
        struct span file;
        if (search->script.size) {
            file = cursor_take(&entries, search->script.size);
            if (cursor_u8(&entries) ||
                (previous.size && !span_starts_with(file, previous.bytes, previous.size)))
                return false;
        } else {
            const char *name = cursor_string(&entries);
            file = strcmp(name, "\xff") == 0 /* It means "the same again". */
                       ? previous
                       : (struct span){.bytes = (const uint8_t *)name, .size = strlen(name)};
            if (!is_printable(file))
                return false;
        }
        previous = file;
        if (address <= search->address && address >= best) {
            best = address;
            search->line = line;
            search->file = search->script.size ? search->script : file;
        }
    }
    return !entries.failed;
}

char *jitdump_position(struct span body, const struct jit_symbol *symbol, uint64_t offset,
                       bool is_from_v8)
{
    /* For the tiers marked ^ and ~, V8 gives offsets in the bytecode as if they were the code's. */
    if (is_from_v8 && (strstr(symbol->name, ":^") || strstr(symbol->name, ":~")))
        return NULL;
    struct cursor entries = cursor_over(body);
    uint64_t start = cursor_u64(&entries), count = cursor_u64(&entries);
    struct line_search search = {.address = start + offset + (is_from_v8 ? V8_ADDRESS_SHIFT : 0)};
    /* Node 20 writes other bytes of its heap in the place of a script's path. They may pass for
     * one. */
    search.script = is_from_v8 ? script_in_name(symbol->name) : (struct span){0};
    bool is_sound = search.script.size && find_line(entries, count, &search);
    search.script = (struct span){0};
    is_sound = is_sound || find_line(entries, count, &search);
    if (!is_sound || !search.line || search.line > INT32_MAX)
        return NULL;
    return string_format("%.*s:%u", (int)search.file.size, (const char *)search.file.bytes,
                         search.line);
}

/* The data is laid out as if it followed the code. */
struct section jitdump_eh_frame(struct span body, const struct jit_symbol *symbol)
{
    struct cursor record = cursor_over(body);
    uint64_t size = cursor_u64(&record), header_size = cursor_u64(&record);
    cursor_u64(&record); /* How much of it is mapped. */
    struct span data = cursor_take(&record, size);
    if (data.size <= header_size)
        return (struct section){0};
    /* The specification has the header first, and perf and V8 last. No entry has an odd length. */
    uint64_t offset = data.bytes[0] == EH_FRAME_HDR_VERSION ? header_size : 0;
    uint64_t padding = -(uint64_t)symbol->size % EH_FRAME_ALIGNMENT;
    return (struct section){.bytes = span_slice(data, offset, size - header_size),
                            .address = symbol->start + symbol->size + padding + offset};
}
