#include "elf/symbols.h"

#include "base/sort.h"
#include "base/text.h"
#include "elf/symbol_table.h"

/* How far to look back for a function that has labels or other functions inside it. */
enum { MAX_NESTED = 16 };
enum { VERSION_IS_HIDDEN = 0x8000 };
enum { MIN_BUCKETED_SYMBOLS = 1024, SYMBOLS_PER_BUCKET = 4 };

void symbols_add(struct symbols *symbols, struct symbol symbol)
{
    vector_push(&symbols->sorted, symbol);
    symbols->buckets.count = 0;
}

static uint8_t rank_of(const GElf_Sym *symbol)
{
    int binding = GELF_ST_BIND(symbol->st_info);
    return binding == STB_WEAK ? SYMBOL_WEAK : binding == STB_LOCAL ? SYMBOL_LOCAL : SYMBOL_GLOBAL;
}

/* The bytes from a symbol to the end of its section, or 0 where that is not code. */
static uint64_t code_left_after(const struct image *image, const GElf_Sym *symbol)
{
    if (symbol->st_shndx >= image->sections.count)
        return 0;
    const GElf_Shdr *header = &image->sections.items[symbol->st_shndx].fields;
    if (!(header->sh_flags & SHF_EXECINSTR) ||
        symbol->st_value - header->sh_addr >= header->sh_size)
        return 0;
    return header->sh_addr + header->sh_size - symbol->st_value;
}

/* The version of each symbol of @p table, or nothing. */
static struct span versions_of(const struct image *image, const GElf_Shdr *table)
{
    if (table->sh_type == SHT_DYNSYM)
        vector_each (section, &image->sections)
            if (section->fields.sh_type == SHT_GNU_versym)
                return symbol_table_bytes(image, &section->fields);
    return (struct span){0};
}

static void add_table(struct symbols *symbols, const struct image *image, const GElf_Shdr *header)
{
    if (header->sh_link >= image->sections.count)
        return;
    struct span text = symbol_table_bytes(image, &image->sections.items[header->sh_link].fields);
    if (!text.size || text.bytes[text.size - 1])
        return;
    struct cursor table = cursor_over(symbol_table_bytes(image, header));
    struct cursor versions = cursor_over(versions_of(image, header));
    vector_reserve(&symbols->sorted, symbols->sorted.count + table.left / sizeof(GElf_Sym));
    for (GElf_Sym entry; symbol_table_next(&table, image, &entry);) {
        int type = GELF_ST_TYPE(entry.st_info);
        bool is_obsolete = versions.left && (cursor_u16(&versions) & VERSION_IS_HIDDEN);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            entry.st_shndx == SHN_UNDEF || !entry.st_name || entry.st_name >= text.size)
            continue;
        struct symbol symbol = {.address = entry.st_value,
                                .name = (const char *)text.bytes + entry.st_name,
                                .size = MIN(entry.st_size, UINT32_MAX),
                                .rank = is_obsolete ? SYMBOL_OBSOLETE : rank_of(&entry)};
        if (type == STT_NOTYPE || !symbol.size) {
            uint64_t left = code_left_after(image, &entry);
            /* ARM marks code and data with $a, $t, $x and $d. */
            if (!left || symbol.name[0] == '$')
                continue;
            /* Between two dynamic symbols lie functions that have none. */
            symbol.is_open_ended = !symbol.size;
            if (symbol.is_open_ended)
                symbol.size = header->sh_type == SHT_SYMTAB ? MIN(left, UINT32_MAX) : 1;
        }
        if (image->machine == EM_ARM)
            symbol.address &= ~UINT64_C(1); /* The Thumb bit. */
        symbols_add(symbols, symbol);
    }
}

/* Nothing gives the size of the table, but it ends where another of the loader's begins. */
static struct span dynamic_symbols(const struct image *image)
{
    static const uint32_t tags[] = {DT_STRTAB,  DT_HASH,   DT_GNU_HASH, DT_VERSYM,
                                    DT_VERNEED, DT_VERDEF, DT_REL,      DT_RELA};
    uint64_t start = symbol_table_dynamic_address(image, DT_SYMTAB), end = UINT64_MAX;
    for (size_t i = 0; i < ARRAY_COUNT(tags); i++) {
        uint64_t address = symbol_table_dynamic_address(image, tags[i]);
        end = address > start ? MIN(end, address) : end;
    }
    return start ? span_slice(image_bytes_at(image, start), 0, end - start) : (struct span){0};
}

static void add_without_sections(struct symbols *symbols, const struct image *image)
{
    struct span text = image_bytes_at(image, symbol_table_dynamic_address(image, DT_STRTAB));
    struct cursor table = cursor_over(dynamic_symbols(image));
    for (GElf_Sym entry; symbol_table_next(&table, image, &entry);) {
        if (image->machine == EM_ARM)
            entry.st_value &= ~UINT64_C(1);
        const char *name = span_string(text, entry.st_name);
        if (GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_shndx != SHN_UNDEF && *name)
            symbols_add(symbols, (struct symbol){.address = entry.st_value,
                                                 .name = name,
                                                 .size = MIN(entry.st_size, UINT32_MAX),
                                                 .rank = rank_of(&entry)});
    }
}

void symbols_add_image(struct symbols *symbols, struct image *image)
{
    if (image->sections.count <= 1)
        add_without_sections(symbols, image);
    /* Tables that are together larger than their file overlap, and could ask for its square. */
    uint64_t room = image->bytes.size;
    vector_each (section, &image->sections) {
        const GElf_Shdr *header = &section->fields;
        if (header->sh_size <= room &&
            (header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM)) {
            room -= header->sh_size;
            add_table(symbols, image, header);
        }
    }
}

/* A symtab spells the version into the name: one @ for an old one, and two for today's. */
static bool is_obsolete(const struct symbol *symbol)
{
    const char *version = strchr(symbol->name, '@');
    return symbol->rank == SYMBOL_OBSOLETE || (version && version[1] != '@');
}

/* glibc's names for its own calls, and the kernel's for 32-bit callers, start-up code and sections.
 */
static bool is_secondary(const char *name)
{
    return text_starts_with(name, "__GI_") || text_starts_with(name, "__ia32_") ||
           text_starts_with(name, "__pi_") || text_ends_with(name, "_text_start") ||
           text_ends_with(name, "_text_end") || strcmp(name, "_text") == 0 ||
           strcmp(name, "_stext") == 0 || strcmp(name, "_sinittext") == 0;
}

/* Whether @p a is rather the name that people write. */
static bool is_preferred(const struct symbol *a, const struct symbol *b)
{
    if (a->is_open_ended != b->is_open_ended)
        return b->is_open_ended;
    if (!a->size != !b->size)
        return a->size;
    if (strcmp(a->name, b->name) == 0)
        return a->rank >= b->rank;
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
    int order = COMPARE(is_secondary(b->name), is_secondary(a->name));
    order = order ?: COMPARE(b_underscores, a_underscores);
    order = order ?: COMPARE(is_obsolete(b), is_obsolete(a));
    order = order ?: COMPARE(a->rank, b->rank);
    if (order)
        return order > 0;
    /* Of open and open64 the shorter. Of internal names the longer, which is perf's choice too. */
    order = COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
    if (order)
        return a_underscores ? order > 0 : order < 0;
    return a_underscores || strcmp(a->name, b->name) < 0;
}

/* @p first and the symbol after it are in the order of their addresses. */
static void order_pair(struct symbol *first)
{
    struct symbol *second = first + 1;
    if (first->address == second->address && is_preferred(first, second)) {
        struct symbol preferred = *first;
        *first = *second;
        *second = preferred;
    }
    if (first->is_open_ended)
        first->size = MIN(first->size, second->address - first->address);
}

static void fill_buckets(struct symbols *symbols)
{
    const struct symbol *all = symbols->sorted.items;
    size_t count = symbols->sorted.count;
    struct symbol_buckets buckets = {.base = all[0].address};
    uint64_t extent = all[count - 1].address - buckets.base;
    while (extent >> buckets.shift >= count / SYMBOLS_PER_BUCKET)
        buckets.shift++;
    buckets.count = (extent >> buckets.shift) + 1;
    uint32_t *starts = memory_new(buckets.count + 1, sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[((all[i].address - buckets.base) >> buckets.shift) + 1]++;
    for (size_t i = 0; i < buckets.count; i++)
        starts[i + 1] += starts[i];
    free(symbols->bucket_starts);
    symbols->bucket_starts = starts;
    symbols->buckets = buckets;
}

void symbols_finish(struct symbols *symbols)
{
    struct symbol *all = symbols->sorted.items;
    sort_by_leading_key(all, symbols->sorted.count, sizeof *all);
    for (size_t i = 0; i + 1 < symbols->sorted.count; i++)
        order_pair(&all[i]);
    if (symbols->sorted.count >= MIN_BUCKETED_SYMBOLS)
        fill_buckets(symbols);
}

bool symbols_append(struct symbols *symbols, struct symbol symbol)
{
    symbols_add(symbols, symbol);
    struct symbol *added = &symbols->sorted.items[symbols->sorted.count - 1];
    if (added == symbols->sorted.items)
        return true;
    if (added[-1].address > added->address)
        return false;
    order_pair(added - 1);
    return true;
}

/* As vector_rank(). Both next steps are fetched ahead. */
static size_t count_up_to(const struct symbols *symbols, uint64_t address)
{
    const struct symbol *all = symbols->sorted.items;
    size_t low = 0, count = symbols->sorted.count;
    uint64_t bucket = (address - symbols->buckets.base) >> symbols->buckets.shift;
    if (address >= symbols->buckets.base && bucket < symbols->buckets.count) {
        /* A table that is mapped from a file can change at any time. */
        const volatile uint32_t *starts = &symbols->bucket_starts[bucket];
        size_t start = starts[0], end = starts[1];
        end = MIN(end, count);
        low = MIN(start, end);
        count = end - low;
    }
    for (size_t half; (half = count / 2); count -= half) {
        __builtin_prefetch(&all[low + half / 2]);
        __builtin_prefetch(&all[low + half + half / 2]);
        low += all[low + half].address <= address ? half : 0;
    }
    return low + (count && all[low].address <= address);
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address)
{
    size_t after = count_up_to(symbols, address);
    const struct symbol *label = NULL;
    for (size_t i = after; i > 0 && after - i < MAX_NESTED; i--) {
        const struct symbol *symbol = &symbols->sorted.items[i - 1];
        if (address - symbol->address >= symbol->size)
            continue;
        if (!symbol->is_open_ended)
            return symbol;
        label = label ? label : symbol;
    }
    return label;
}

const struct symbol *symbols_find_alias(const struct symbols *symbols, uint64_t address,
                                        size_t index)
{
    const struct symbol *symbol = symbols_find(symbols, address);
    if (!symbol || index > (size_t)(symbol - symbols->sorted.items))
        return NULL;
    const struct symbol *alias = symbol - index;
    return alias->address == symbol->address ? alias : NULL;
}

void symbols_deinit(struct symbols *symbols)
{
    vector_free(&symbols->sorted);
    free(symbols->bucket_starts);
    *symbols = (struct symbols){0};
}
