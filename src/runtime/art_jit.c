#include "runtime/art_jit.h"

#include "binary/debug_info.h"
#include "elf/unpack.h"

/* A packed file describes 64 KB of code. */
enum { MAX_UNPACKED_FILE_BYTES = 4 << 20, MAX_UNPACKED_BYTES = 128 << 20 };

struct jit_file {
    struct art_jit *jit;
    uint64_t start, size; /* of its code */

    /* Once an address in there is looked up. */
    bool is_opened;
    size_t unpacked_bytes;
    struct binary *binary; /* NULL if it is damaged */
    struct symbols symbols;
    struct cfi_table frames;
    struct debug_info *debug_info;
};

static void destroy_file(void *content)
{
    struct jit_file *file = content;
    file->jit->unpacked_bytes -= file->unpacked_bytes;
    debug_info_destroy(file->debug_info);
    cfi_table_deinit(&file->frames);
    symbols_deinit(&file->symbols);
    binary_destroy(file->binary);
    free(file);
}

void art_jit_init(struct art_jit *jit, struct process_memory *memory, const struct arch *arch,
                  uint64_t descriptor)
{
    *jit = (struct art_jit){.files = {.memory = memory,
                                      .arch = arch,
                                      .descriptor = descriptor,
                                      .wants_copies = true,
                                      .destroy_content = destroy_file}};
}

void art_jit_deinit(struct art_jit *jit)
{
    art_entries_deinit(&jit->files);
    map_deinit(&jit->listed_by_code);
}

/* Even a compressed file has a .text without bytes, which spans its methods. */
static struct jit_file *outline_file(struct art_jit *jit, const struct art_entry *entry)
{
    struct jit_file *file = NEW(struct jit_file);
    file->jit = jit;
    OWNED(image) struct image *image = image_from_bytes(buffer_span(&entry->copy));
    if (!image || image->machine != jit->files.arch->machine)
        return file;
    file->size = image_has_section(image, ".gnu_debugdata") ? UINT64_MAX : 0;
    vector_each (section, &image->sections) {
        if (strcmp(section->name, ".text") == 0) {
            /* A packed file takes it from its symbols, which have the Thumb bit. */
            file->start = section->fields.sh_addr - (image->machine == EM_ARM);
            file->size = section->fields.sh_size + 1;
        }
    }
    return file;
}

static void open_file(struct jit_file *file, const struct art_entry *entry)
{
    file->is_opened = true;
    struct image *image = image_from_bytes(buffer_span(&entry->copy));
    struct span packed = image_section(image, ".gnu_debugdata").bytes;
    if (packed.size) {
        size_t room = MAX_UNPACKED_BYTES - MIN(file->jit->unpacked_bytes, MAX_UNPACKED_BYTES);
        SCOPED(buffer) struct buffer bytes = unpack_xz(packed, MIN(room, MAX_UNPACKED_FILE_BYTES));
        file->jit->unpacked_bytes += file->unpacked_bytes = bytes.count;
        image_destroy(image);
        if (!(image = image_from_buffer(&bytes)))
            return;
    }
    file->binary = NEW(struct binary);
    *file->binary =
        (struct binary){.kind = BINARY_ANONYMOUS, .path = string_copy(""), .image = image};
    symbols_add_image(&file->symbols, image);
    symbols_finish(&file->symbols);
    cfi_table_init_debug_frame(&file->frames, image);
    if (image_has_section(image, ".debug_info"))
        file->debug_info = debug_info_create(file->binary);
}

static const struct symbol *symbol_at(struct art_jit *jit, struct art_entry *entry,
                                      uint64_t address)
{
    if (!entry->is_copy_sound)
        return NULL;
    struct jit_file *file = entry->content = entry->content ?: outline_file(jit, entry);
    if (address - file->start >= file->size)
        return NULL;
    if (!file->is_opened)
        open_file(file, entry);
    return symbols_find(&file->symbols, address);
}

static struct art_entry *find_held(struct art_jit *jit, const art_entry_list *entries,
                                   uint64_t address, uint64_t time_ns)
{
    vector_each (entry, entries)
        if (art_entries_held(&jit->files, *entry, time_ns) && symbol_at(jit, *entry, address))
            return *entry;
    return NULL;
}

/* Whether an entry that went while @p packed came had another method than @p symbol there. */
static bool had_other_method(struct art_jit *jit, const struct art_entry *packed,
                             const struct symbol *symbol, uint64_t address)
{
    vector_each (entry, &jit->files.gone) {
        const struct symbol *old =
            (*entry)->until_ns == packed->absent_ns ? symbol_at(jit, *entry, address) : NULL;
        if (old && (old->address != symbol->address || old->size != symbol->size ||
                    strcmp(old->name, symbol->name) != 0))
            return true;
    }
    return false;
}

/*
 * Packing gives old methods a new entry, whose time is no birth. Such a method was there since the
 * reading before, unless another can have been: that takes two unseen entries, its own and theirs.
 */
static struct art_entry *find_repacked(struct art_jit *jit, const art_entry_list *entries,
                                       uint64_t address, uint64_t time_ns)
{
    vector_each (at, entries) {
        struct art_entry *entry = *at;
        if (time_ns < entry->absent_ns || time_ns >= entry->from_ns || entry->unseen > 1)
            continue;
        const struct symbol *symbol = symbol_at(jit, entry, address);
        if (symbol && ((struct jit_file *)entry->content)->symbols.sorted.count > 1 &&
            !had_other_method(jit, entry, symbol, address))
            return entry;
    }
    return NULL;
}

static struct art_entry *find_entry(struct art_jit *jit, uint64_t address, uint64_t time_ns)
{
    const struct art_entries *files = &jit->files;
    if (jit->generation != files->generation)
        map_deinit(&jit->listed_by_code);
    jit->generation = files->generation;
    struct art_entry *entry = map_get_pointer(&jit->listed_by_code, address);
    if (entry && art_entries_held(files, entry, time_ns))
        return entry;
    if ((entry = find_held(jit, &files->listed, address, time_ns))) {
        map_set_pointer(&jit->listed_by_code, address, entry);
        return entry;
    }
    return find_held(jit, &files->gone, address, time_ns)
               ?: find_repacked(jit, &files->listed, address, time_ns)
               ?: find_repacked(jit, &files->gone, address, time_ns);
}

bool art_jit_find(struct art_jit *jit, uint64_t address, uint64_t time_ns, struct art_jit_code *out)
{
    art_entries_follow(&jit->files, time_ns);
    struct art_entry *entry = find_entry(jit, address, time_ns);
    if (!entry) {
        art_entries_follow_zygote(&jit->files, time_ns);
        entry = jit->generation != jit->files.generation ? find_entry(jit, address, time_ns) : NULL;
    }
    if (!entry)
        return false;
    struct jit_file *file = entry->content;
    *out = (struct art_jit_code){.symbol = symbols_find(&file->symbols, address)->name,
                                 .frames = &file->frames,
                                 .debug_info = file->debug_info};
    return true;
}
