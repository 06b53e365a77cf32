#include "elf/plt.h"

#include "base/map.h"

static const char *const section_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

struct stub {
    uint64_t address, slot; /* the latter in the GOT */
    uint32_t size;
};

struct stubs {
    struct image *image;
    struct symbol_finder functions;
    struct plt_extent extent;
    struct map names_by_slot;
    VECTOR(struct stub) all;
    uint64_t first_slot, last_slot;
    uint64_t room; /* in bytes, for relocations and names */
};

/* Sections may overlap and stubs share a name, so a damaged file could ask for its square. */
enum { ROOM_PER_BYTE = 4 };

static bool take_room(struct stubs *stubs, uint64_t bytes)
{
    stubs->room -= MIN(stubs->room, bytes);
    return stubs->room;
}

struct plt_extent plt_extent(struct image *image)
{
    struct plt_extent extent = {.start = UINT64_MAX, .end = 0};
    for (size_t i = 0; i < ARRAY_COUNT(section_names); i++) {
        struct section section = image_section(image, section_names[i]);
        if (section.bytes.size)
            extent =
                (struct plt_extent){.start = MIN(extent.start, section.address),
                                    .end = MAX(extent.end, section.address + section.bytes.size)};
    }
    return extent;
}

static const char *resolver_name(const struct stubs *stubs, const GElf_Rela *relocation,
                                 bool has_addend)
{
    struct cursor slot = cursor_over(image_bytes_at(stubs->image, relocation->r_offset));
    uint64_t address =
        has_addend ? (uint64_t)relocation->r_addend : cursor_uint(&slot, stubs->image->word_size);
    const struct symbol *symbol = stubs->functions.find(stubs->functions.context, address);
    return symbol && address - symbol->address <= 1 ? symbol->name : NULL;
}

static bool is_x86(const struct image *image)
{
    return image->machine == EM_X86_64 || image->machine == EM_386;
}

static bool is_indirect(uint16_t machine, uint32_t type)
{
    return type == (machine == EM_X86_64    ? R_X86_64_IRELATIVE
                    : machine == EM_386     ? R_386_IRELATIVE
                    : machine == EM_AARCH64 ? R_AARCH64_IRELATIVE
                                            : R_ARM_IRELATIVE);
}

static void read_relocations(struct stubs *stubs, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf *elf = stubs->image->elf;
    Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
    GElf_Shdr symbols_header = {0};
    gelf_getshdr(symbols, &symbols_header);
    Elf_Data *relocations = elf_getdata(section, NULL), *table = elf_getdata(symbols, NULL);
    bool has_addends = header->sh_type == SHT_RELA;
    size_t entry_size = (size_t)stubs->image->word_size * (has_addends ? 3 : 2);
    /* Backwards: linkers put the relative ones first, and a large library has megabytes of them. */
    for (int i = (int)MIN(header->sh_size / entry_size, INT32_MAX) - 1; i >= 0; i--) {
        GElf_Rela entry;
        GElf_Rel short_entry;
        if (!has_addends && gelf_getrel(relocations, i, &short_entry))
            entry = (GElf_Rela){.r_offset = short_entry.r_offset, .r_info = short_entry.r_info};
        else if (!has_addends || !gelf_getrela(relocations, i, &entry))
            break;
        if (is_x86(stubs->image) && GELF_R_TYPE(entry.r_info) == R_X86_64_RELATIVE)
            break;
        if (entry.r_offset < stubs->first_slot || entry.r_offset > stubs->last_slot)
            continue;
        GElf_Sym symbol;
        const char *name = NULL;
        if (is_indirect(stubs->image->machine, GELF_R_TYPE(entry.r_info)))
            name = resolver_name(stubs, &entry, has_addends);
        else if (GELF_R_SYM(entry.r_info) &&
                 gelf_getsym(table, (int)GELF_R_SYM(entry.r_info), &symbol))
            name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
        if (name && *name)
            map_set_pointer(&stubs->names_by_slot, entry.r_offset, name);
    }
}

static void add_stub(struct stubs *stubs, uint64_t address, uint32_t size, uint64_t slot)
{
    slot = stubs->image->word_size == 4 ? (uint32_t)slot : slot;
    vector_push(&stubs->all, (struct stub){.address = address, .slot = slot, .size = size});
    stubs->first_slot = MIN(stubs->first_slot, slot);
    stubs->last_slot = MAX(stubs->last_slot, slot);
}

static void name_stub(struct stubs *stubs, const struct stub *stub, struct arena *names,
                      struct symbols *out)
{
    const char *target = map_get_pointer(&stubs->names_by_slot, stub->slot);
    if (!target || !stubs->room || !take_room(stubs, strlen(target)))
        return;
    size_t length = strchrnul(target, '@') - target;
    char *name = arena_alloc(names, length + sizeof PLT_SUFFIX);
    memcpy(mempcpy(name, target, length), PLT_SUFFIX, sizeof PLT_SUFFIX);
    symbols_add(out, (struct symbol){.address = stub->address,
                                     .name = name,
                                     .size = stub->size,
                                     .rank = SYMBOL_GLOBAL});
}

static bool skip(struct cursor *code, const char *prefix, size_t operand_size)
{
    bool is_there = span_starts_with((struct span){code->at, code->left}, prefix, strlen(prefix));
    cursor_take(code, is_there ? strlen(prefix) + operand_size : 0);
    return is_there;
}

/* With IBT, a slot at first leads to a second stub, which pushes the index for lazy binding. */
static void add_lazy_half(struct stubs *stubs, uint64_t slot)
{
    struct cursor word = cursor_over(image_bytes_at(stubs->image, slot));
    uint64_t address = cursor_uint(&word, stubs->image->word_size);
    struct cursor code = cursor_over(image_bytes_at(stubs->image, address));
    bool is_in_plt = address >= stubs->extent.start && address < stubs->extent.end;
    if (is_in_plt && skip(&code, "\xf3\x0f\x1e", 1) && skip(&code, "\x68", 4))
        add_stub(stubs, address, 16, slot);
}

/* lld's under -z retpolineplt load r11. A lazy one then calls, and takes 32 bytes. */
static size_t add_retpoline_stub(struct stubs *stubs, struct cursor code, uint64_t address)
{
    uint64_t slot = address + 7 + (int32_t)cursor_u32(&code);
    size_t size = skip(&code, "\xe8", 4) ? 32 : 16;
    add_stub(stubs, address, size, slot);
    return size;
}

/* The code that all lazy stubs share, under the name that the ABI has for it. */
static void add_x86_header(struct section plt, struct symbols *out)
{
    struct cursor code = cursor_over(plt.bytes);
    uint32_t size = 0;
    if (skip(&code, "\xff\x35", 4) || skip(&code, "\xff\xb3", 4))
        size = skip(&code, "\x4c\x8b\x1d", 0) ? 48 : 16;
    else if (skip(&code, "\xf3\x0f\x1e\xfa\x41\x53", 0) || skip(&code, "\xe8\x0b", 0))
        size = 32; /* mold's, and the thunk of lld's retpolines */
    if (size)
        symbols_add(out, (struct symbol){.address = plt.address,
                                         .name = "_PROCEDURE_LINKAGE_TABLE_",
                                         .size = size,
                                         .rank = SYMBOL_LOCAL});
}

static void add_x86_stubs(struct stubs *stubs, struct section plt)
{
    struct image *image = stubs->image;
    uint64_t got = image_section(image, ".got.plt").address;
    got = got ? got : image_section(image, ".got").address;
    /* Stubs take 16 bytes; in .plt.got, 8 where they are a jump and a two-byte nop. */
    for (size_t offset = 0, size; offset < plt.bytes.size; offset += size) {
        struct cursor code = cursor_over(span_from(plt.bytes, offset));
        if (skip(&code, "\x4c\x8b\x1d", 0)) {
            size = add_retpoline_stub(stubs, code, plt.address + offset);
            continue;
        }
        skip(&code, "\xf3\x0f\x1e", 1);  /* endbr */
        if (!skip(&code, "\x41\xbb", 4)) /* mold loads the index first */
            skip(&code, "\xb9", 4);
        skip(&code, "\xf2", 0); /* bnd */
        bool is_from_got = skip(&code, "\xff\xa3", 0);
        bool is_jump = is_from_got || skip(&code, "\xff\x25", 0);
        uint64_t slot = (int32_t)cursor_u32(&code);
        size_t end = plt.bytes.size - code.left;
        size = is_jump && end - offset == 6 && skip(&code, "\x66\x90", 0) ? 8 : 16;
        slot += is_from_got ? got : image->machine == EM_X86_64 ? plt.address + end : 0;
        if (is_jump) {
            add_stub(stubs, plt.address + offset, size, slot);
            add_lazy_half(stubs, slot);
        }
    }
}

static uint32_t word_at(struct section plt, uint64_t offset)
{
    struct cursor cursor = cursor_over(span_from(plt.bytes, offset));
    return cursor_u32(&cursor);
}

/* [bti c;] adrp x16, page; ldr x17, [x16, offset]; add; [autia1716;] br x17 */
static void add_aarch64_stubs(struct stubs *stubs, struct section plt)
{
    for (uint64_t at = 0; at < plt.bytes.size; at += 4) {
        uint32_t adrp = word_at(plt, at), load = word_at(plt, at + 4);
        if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
            continue;
        int64_t pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);
        pages -= (pages & 1 << 20) * 2;
        uint64_t slot = ((plt.address + at) & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) +
                        (uint64_t)(load >> 10 & 0xfff) * 8;
        uint32_t before = word_at(plt, at - 4) == 0xd503245f ? 4 : 0;
        uint32_t size = word_at(plt, at + 12) == 0xd503219f ? 20 : 16;
        add_stub(stubs, plt.address + at - before, before + size, slot);
    }
}

static uint32_t arm_immediate(uint32_t instruction)
{
    uint32_t value = instruction & 0xff, rotation = instruction >> 7 & 30;
    return rotation ? value >> rotation | value << (32 - rotation) : value;
}

/* add ip, pc, #n; one or two of add ip, ip, #n; ldr pc, [ip, #n]! Returns its size, or 0. */
static uint32_t read_short_arm_stub(struct section plt, uint64_t at, uint64_t *slot)
{
    if (word_at(plt, at) >> 12 != 0xe28fc)
        return 0;
    uint64_t last = at + 4;
    *slot = plt.address + at + 8 + arm_immediate(word_at(plt, at));
    for (; word_at(plt, last) >> 12 == 0xe28cc; last += 4)
        *slot += arm_immediate(word_at(plt, last));
    *slot += word_at(plt, last) & 0xfff;
    return word_at(plt, last) >> 12 == 0xe5bcf ? last + 4 - at : 0;
}

/* mold's, and lld's for a far slot: ldr ip, offset; add ip, ip, pc; ldr pc, [ip]; the offset. */
static uint32_t read_long_arm_stub(struct section plt, uint64_t at, uint64_t *slot)
{
    *slot = plt.address + at + 12 + word_at(plt, at + 12);
    return word_at(plt, at) == 0xe59fc004 && word_at(plt, at + 4) == 0xe08cc00f &&
                   word_at(plt, at + 8) == 0xe59cf000
               ? 16
               : 0;
}

static void add_arm_stubs(struct stubs *stubs, struct section plt)
{
    for (uint64_t at = 0, slot; at < plt.bytes.size; at += 4) {
        uint32_t size = read_short_arm_stub(plt, at, &slot);
        size = size ? size : read_long_arm_stub(plt, at, &slot);
        uint32_t before = (word_at(plt, at - 4) & 0xffff) == 0x4778 ? 4 : 0; /* Thumb's bx pc */
        if (size)
            add_stub(stubs, plt.address + at - before, before + size, slot);
    }
}

void plt_add_symbols(struct image *image, struct symbol_finder functions, struct arena *names,
                     struct symbols *out)
{
    struct stubs stubs = {.image = image,
                          .functions = functions,
                          .extent = plt_extent(image),
                          .first_slot = UINT64_MAX,
                          .room = (uint64_t)image->bytes.size * ROOM_PER_BYTE};
    for (size_t i = 0; i < ARRAY_COUNT(section_names); i++) {
        struct section plt = image_section(image, section_names[i]);
        if (is_x86(image))
            add_x86_stubs(&stubs, plt);
        else if (image->machine == EM_AARCH64)
            add_aarch64_stubs(&stubs, plt);
        else if (image->machine == EM_ARM)
            add_arm_stubs(&stubs, plt);
    }
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC) &&
            (header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
            take_room(&stubs, header.sh_size))
            read_relocations(&stubs, section, &header);
    }
    if (is_x86(image))
        add_x86_header(image_section(image, ".plt"), out);
    vector_each (stub, &stubs.all)
        name_stub(&stubs, stub, names, out);
    vector_free(&stubs.all);
    map_deinit(&stubs.names_by_slot);
}
