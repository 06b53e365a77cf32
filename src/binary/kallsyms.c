#include "binary/kallsyms.h"

#include "elf/symbol_name.h"

#include <errno.h>
#include <fcntl.h>

enum {
    /* kallsyms has no sizes. Nothing is named after a symbol that lies further back than this. */
    LONGEST_FUNCTION = 256 * 1024,
    READ_SIZE = 16 * 1024,
    KASLR_STEP = 2 << 20,
    MODULE_PAGE_SIZE = 4096,
    FUNCTION_ALIGNMENT = 16,
    MAX_PADDING = 64,
};

static bool is_named(struct span name, const char *text)
{
    return name.size == strlen(text) && memcmp(name.bytes, text, name.size) == 0;
}

/* kallsyms_module() finds the module right after the name. */
static const char *keep_name(struct kallsyms *kallsyms, struct span name, struct span module)
{
    char *kept = arena_alloc(&kallsyms->names, name.size + module.size + 2);
    *(char *)mempcpy(kept, name.bytes, name.size) = 0;
    *(char *)mempcpy(kept + name.size + 1, module.bytes, module.size) = 0;
    return kept;
}

static void add_symbol(struct kallsyms *kallsyms, uint64_t address, char type, struct span name,
                       struct span module)
{
    bool is_code = (type | ' ') == 't' || (type | ' ') == 'w';
    if (!module.size && name.bytes[0] == '_') {
        if (is_named(name, "_text"))
            kallsyms->start.text = address;
        else if (is_named(name, "_stext"))
            kallsyms->start.stext = address;
        is_code &= !is_named(name, "_etext") && !is_named(name, "_einittext");
    }
    /* Other symbols have no extent, but they end the function before them. */
    struct symbol symbol = {.address = address, .name = "\0", .is_open_ended = true};
    if (is_code) {
        symbol.name = keep_name(kallsyms, name, module);
        symbol.size = LONGEST_FUNCTION;
        symbol.rank = type == 'T' ? SYMBOL_GLOBAL : type == 't' ? SYMBOL_LOCAL : SYMBOL_WEAK;
    }
    kallsyms->has_modules |= module.size > 0;
    kallsyms->is_unsorted |= !symbols_append(&kallsyms->symbols, symbol);
}

static void stop_reading(struct kallsyms *kallsyms)
{
    if (kallsyms->is_reading)
        close(kallsyms->fd);
    kallsyms->is_reading = false;
}

/* A line is "ADDRESS TYPE NAME", and then a tab and "[MODULE]" for a module's symbol. */
static void parse_line(struct kallsyms *kallsyms, const uint8_t *at, const uint8_t *end)
{
    uint64_t address = 0;
    for (; at < end && *at != ' '; at++)
        address = address << 4 | ((*at & 15) + (*at >> 6) * 9);
    end -= end > at && end[-1] == '\r';
    if (end - at < 4 || at[2] != ' ')
        return;
    const uint8_t *name = at + 3, *module = end, *name_end = end;
    if (end[-1] == ']' && (module = memrchr(name + 1, '[', end - name - 1)))
        name_end = module - 1;
    module = module ? module : end;
    if (address)
        add_symbol(kallsyms, address, (char)at[1], (struct span){name, name_end - name},
                   (struct span){module, end - module});
    else if (at[1] == 'T')
        stop_reading(kallsyms); /* Addresses are hidden from us. */
}

/* Returns what follows the last whole line. */
static struct span parse_lines(struct kallsyms *kallsyms, struct span text)
{
    for (const uint8_t *end; text.size && (end = memchr(text.bytes, '\n', text.size));) {
        parse_line(kallsyms, text.bytes, end);
        text = span_from(text, end + 1 - text.bytes);
    }
    return text;
}

/* Nothing says where the last function ends, or that the file was not cut short after it. */
static void limit_last(struct symbols *symbols)
{
    struct symbol *last = &symbols->sorted.items[symbols->sorted.count - 1];
    /* A whole table ends in a module's function too, and no other module shares its page. */
    uint32_t size =
        *kallsyms_module(last) ? MODULE_PAGE_SIZE - last->address % MODULE_PAGE_SIZE : 1;
    last->size = MIN(last->size, size);
}

void kallsyms_init_text(struct kallsyms *kallsyms, struct span text)
{
    *kallsyms = (struct kallsyms){0};
    text = parse_lines(kallsyms, text);
    if (text.size) {
        size_t count = kallsyms->symbols.sorted.count;
        parse_line(kallsyms, text.bytes, text.bytes + text.size);
        /* A name without the end of its line may be cut. It still ends the function before it. */
        if (kallsyms->symbols.sorted.count > count && text.bytes[text.size - 1] != ']')
            kallsyms->symbols.sorted.items[count].size = 0;
    }
    if (!kallsyms->symbols.sorted.count)
        return;
    limit_last(&kallsyms->symbols);
    if (kallsyms->is_unsorted) {
        symbols_finish(&kallsyms->symbols);
        limit_last(&kallsyms->symbols);
    }
    kallsyms->is_unsorted = false;
}

static void read_more(struct kallsyms *kallsyms)
{
    struct buffer *unread = &kallsyms->unread;
    vector_reserve(unread, unread->count + READ_SIZE);
    ssize_t got = TEMP_FAILURE_RETRY(read(kallsyms->fd, unread->items + unread->count, READ_SIZE));
    if (got <= 0) {
        stop_reading(kallsyms);
        return;
    }
    struct span rest = parse_lines(kallsyms, (struct span){unread->items, unread->count + got});
    memmove(unread->items, rest.bytes, rest.size);
    unread->count = rest.size;
}

void kallsyms_init_running(struct kallsyms *kallsyms)
{
    *kallsyms = (struct kallsyms){.fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC)};
    kallsyms->is_reading = kallsyms->fd >= 0;
    while (kallsyms->is_reading && !kallsyms->start.stext)
        read_more(kallsyms);
    /* _text can come just after it. */
    if (kallsyms->is_reading && !kallsyms->start.text)
        read_more(kallsyms);
}

/* The kernel's own symbols come first and in order. Its modules can lie below it, as on arm64. */
static bool has_read_past(const struct kallsyms *kallsyms, uint64_t address)
{
    size_t count = kallsyms->symbols.sorted.count;
    return !kallsyms->has_modules && address >= kallsyms->start.stext && count &&
           address < kallsyms->symbols.sorted.items[count - 1].address;
}

const struct symbol *kallsyms_find(struct kallsyms *kallsyms, uint64_t address)
{
    while (kallsyms->is_reading && !has_read_past(kallsyms, address))
        read_more(kallsyms);
    if (kallsyms->is_unsorted)
        symbols_finish(&kallsyms->symbols);
    kallsyms->is_unsorted = false;
    return symbols_find(&kallsyms->symbols, address);
}

const char *kallsyms_module(const struct symbol *symbol)
{
    return symbol->name + strlen(symbol->name) + 1;
}

/* A return address at a function's first byte leads there, and so does call depth tracking. */
bool kallsyms_skip_padding(const char *name, uint64_t address, uint64_t *next)
{
    if (!symbol_is_padding(name) || *next - address >= MAX_PADDING)
        return false;
    *next = (*next | (FUNCTION_ALIGNMENT - 1)) + 1;
    return true;
}

void kallsyms_deinit(struct kallsyms *kallsyms)
{
    stop_reading(kallsyms);
    buffer_deinit(&kallsyms->unread);
    symbols_deinit(&kallsyms->symbols);
    arena_deinit(&kallsyms->names);
    *kallsyms = (struct kallsyms){0};
}

uint64_t kernel_shift(struct kernel_start start, uint64_t sampled_start)
{
    if (!sampled_start || (!start.text && !start.stext))
        return 0;
    bool is_stext = !start.text || (start.stext && (start.stext - sampled_start) % KASLR_STEP == 0);
    return (is_stext ? start.stext : start.text) - sampled_start;
}

struct build_id kernel_build_id(void)
{
    SCOPED(buffer) struct buffer notes = {0};
    error_discard(file_read("/sys/kernel/notes", &notes));
    return build_id_from_notes(buffer_span(&notes));
}
