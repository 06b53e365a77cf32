#include "runtime/art_jit.h"

#include "binary/debug_info.h"
#include "elf/unpack.h"

/* A packed file describes 64 KB of code. */
enum { MAX_UNPACKED_FILE_BYTES = 4 << 20, MAX_UNPACKED_BYTES = 128 << 20 };
enum { MAX_HISTORY_STEPS = 1 << 20 };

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

    bool knows_traceless;
    uint32_t traceless; /* see count_traceless() */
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

/* NULL where no sound copy could be had. */
static struct jit_file *file_of(struct art_jit *jit, struct art_entry *entry)
{
    if (!entry->content && entry->is_copy_sound)
        entry->content = outline_file(jit, entry);
    return entry->content;
}

static const struct symbol *symbol_at(struct art_jit *jit, struct art_entry *entry,
                                      uint64_t address)
{
    struct jit_file *file = file_of(jit, entry);
    if (!file || address - file->start >= file->size)
        return NULL;
    if (!file->is_opened)
        open_file(file, entry);
    return symbols_find(&file->symbols, address);
}

/* NULL unless it has several methods. */
static const struct jit_file *open_packed(struct art_jit *jit, struct art_entry *entry)
{
    struct jit_file *file = entry->is_zygotes ? NULL : file_of(jit, entry);
    if (file && file->size && !file->is_opened)
        open_file(file, entry);
    return file && file->symbols.sorted.count > 1 ? file : NULL;
}

static struct art_entry *find_held(struct art_jit *jit, const art_entry_list *entries,
                                   uint64_t address, uint64_t time_ns)
{
    vector_each (entry, entries)
        if (art_entries_held(&jit->files, *entry, time_ns) && symbol_at(jit, *entry, address))
            return *entry;
    return NULL;
}

/* What the other entries that were there around the birth of a packed one say of a method of it. */
enum history { METHOD_NEW, METHOD_KNOWN, METHOD_IN_DOUBT };

static enum history find_history(struct art_jit *jit, const struct art_entry *packed,
                                 const struct symbol *symbol, uint64_t address)
{
    enum history history = METHOD_NEW;
    const art_entry_list *lists[] = {&jit->files.listed, &jit->files.gone};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        vector_each (at, lists[i]) {
            struct art_entry *other = *at;
            if (other == packed || other->is_zygotes || other->absent_ns > packed->absent_ns ||
                other->until_ns < packed->absent_ns)
                continue;
            const struct symbol *old = symbol_at(jit, other, address);
            const struct jit_file *file = other->content;
            if (!file || (file->is_opened && !file->binary) ||
                (old && (old->address != symbol->address || old->size != symbol->size ||
                         strcmp(old->name, symbol->name) != 0)))
                return METHOD_IN_DOUBT;
            history = old ? METHOD_KNOWN : history;
        }
    }
    return history;
}

/* Each method that is first seen packed had an unseen entry of its own. */
static size_t count_new_methods(struct art_jit *jit, const art_entry_list *entries,
                                uint64_t absent_ns, size_t *steps_left)
{
    size_t count = 0;
    vector_each (entry, entries) {
        const struct jit_file *file =
            (*entry)->absent_ns == absent_ns ? open_packed(jit, *entry) : NULL;
        if (!file)
            continue;
        vector_each (symbol, &file->symbols.sorted) {
            if (!*steps_left)
                return count;
            *steps_left -= MIN(*steps_left, jit->files.listed.count + jit->files.gone.count);
            count += find_history(jit, *entry, symbol, symbol->address) == METHOD_NEW;
        }
    }
    return count;
}

/* How many entries came and went unseen beside @p packed, and left no method behind. */
static uint32_t count_traceless(struct art_jit *jit, const struct art_entry *packed)
{
    struct jit_file *file = packed->content;
    size_t steps_left = MAX_HISTORY_STEPS;
    if (!file->knows_traceless)
        file->traceless =
            packed->unseen -
            count_new_methods(jit, &jit->files.listed, packed->absent_ns, &steps_left) -
            count_new_methods(jit, &jit->files.gone, packed->absent_ns, &steps_left);
    file->knows_traceless = true;
    return file->traceless;
}

/*
 * Packing gives methods a new entry, whose time is not that of their birth. Such a method was the
 * one at its address since the reading before, unless another can have come and gone there. That
 * takes an entry without a trace, and a second one for a known method to come back.
 */
static struct art_entry *find_repacked(struct art_jit *jit, const art_entry_list *entries,
                                       uint64_t address, uint64_t time_ns)
{
    vector_each (at, entries) {
        struct art_entry *entry = *at;
        if (time_ns < entry->absent_ns || time_ns >= entry->from_ns ||
            entry->absent_ns <= jit->files.forgotten_ns)
            continue;
        const struct symbol *symbol = symbol_at(jit, entry, address);
        if (!symbol || !open_packed(jit, entry))
            continue;
        enum history history = find_history(jit, entry, symbol, address);
        if (history != METHOD_IN_DOUBT && count_traceless(jit, entry) <= (history == METHOD_KNOWN))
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
