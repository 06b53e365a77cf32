#include "elf/image.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/once.h"
#include "base/text.h"
#include "cache/cache.h"
#include "elf/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { SMALLEST_PAGE = 4096, HASH_BLOCK = 1 << 20 };

struct compressed_section {
    struct once unpacked_once, cached_once;
    struct span unpacked;
    struct cache_entry cached;
    struct compressed_section *next_cached;
};

static bool is_gnu_compressed(const struct section_header *header)
{
    return text_starts_with(header->name, ".zdebug");
}

static void read_section_headers(struct image *image)
{
    size_t names, count;
    if (elf_getshdrnum(image->elf, &count) != 0)
        return;
    if (elf_getshdrstrndx(image->elf, &names) != 0)
        names = SHN_UNDEF;
    vector_reserve(&image->sections, count);
    for (size_t i = 0; i < count; i++) {
        struct section_header header = {0};
        if (!gelf_getshdr(elf_getscn(image->elf, i), &header.fields))
            return;
        header.name = elf_strptr(image->elf, names, header.fields.sh_name) ?: "";
        if (is_gnu_compressed(&header) || (header.fields.sh_flags & SHF_COMPRESSED))
            header.compressed = NEW(struct compressed_section);
        vector_push(&image->sections, header);
    }
}

static void read_program_header(struct image *image, const GElf_Phdr *header)
{
    struct span bytes = span_slice(image->bytes, header->p_offset, header->p_filesz);
    if (header->p_type == PT_LOAD) {
        vector_push(&image->segments, (struct segment){.address = header->p_vaddr,
                                                       .file_offset = header->p_offset,
                                                       .file_size = header->p_filesz,
                                                       .executable = header->p_flags & PF_X});
    } else if (header->p_type == PT_GNU_EH_FRAME) {
        image->eh_frame_hdr = (struct section){.bytes = bytes, .address = header->p_vaddr};
    } else if (header->p_type == PT_DYNAMIC) {
        image->dynamic = bytes;
    } else if (header->p_type == PT_NOTE && !image->build_id.size) {
        image->build_id = build_id_from_notes(bytes);
        if (image->build_id.size)
            image->checked_part = bytes;
    }
}

/* With the file's last bytes, as a rule a section header, which are zeros once it has shrunk. */
static uint64_t hash_checked_part(const struct image *image)
{
    size_t tail = MIN(image->bytes.size, sizeof(Elf64_Shdr));
    return XXH3_64bits_withSeed(image->checked_part.bytes, image->checked_part.size,
                                XXH3_64bits(image->bytes.bytes + image->bytes.size - tail, tail));
}

static bool read_headers(struct image *image)
{
    GElf_Ehdr header;
    size_t count;
    elf_version(EV_CURRENT);
    if (!span_starts_with(image->bytes, ELFMAG, SELFMAG))
        return false;
    errno = 0;
    image->elf = elf_memory((char *)image->bytes.bytes, image->bytes.size);
    if (!image->elf)
        memory_check_errno();
    if (!image->elf || !gelf_getehdr(image->elf, &header) ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || elf_getphdrnum(image->elf, &count) != 0)
        return false;
    image->machine = header.e_machine;
    image->word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    image->entry = header.e_entry;
    image->checked_part = span_slice(image->bytes, 0, sizeof(Elf32_Ehdr));
    GElf_Phdr program_header;
    for (size_t i = 0; i < count && gelf_getphdr(image->elf, i, &program_header); i++)
        read_program_header(image, &program_header);
    read_section_headers(image);
    image->has_symtab = image_has_section(image, ".symtab");
    /* Kernel modules have no program headers, and Go's linker lists only its own note in them. */
    if (!image->build_id.size) {
        struct span notes = image_section(image, ".note.gnu.build-id").bytes;
        image->build_id = build_id_from_notes(notes);
    }
    image->checked_hash = hash_checked_part(image);
    return true;
}

/* No write leaves the time of the last change alone. Each container sees another device. */
static uint64_t fingerprint_of(int fd, uint64_t member_offset)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return 0;
    uint64_t facts[] = {status.st_ino, status.st_size, timespec_ns(status.st_mtim),
                        timespec_ns(status.st_ctim), member_offset};
    return XXH3_64bits(facts, sizeof facts) | 1;
}

struct image *image_from_member(int fd, uint64_t file_size, uint64_t offset, uint64_t size)
{
    OWNED(image) struct image *image = NEW(struct image);
    /* libelf reads headers in place. */
    if (offset % sizeof(uint64_t) || !mapped_file_init(&image->file, fd, file_size))
        return NULL;
    image->bytes = span_slice(image->file.span, offset, size);
    image->member_offset = offset;
    image->fingerprint = fingerprint_of(fd, offset);
    return read_headers(image) ? MOVE(image) : NULL;
}

struct image *image_from_fd(int fd, uint64_t size)
{
    return image_from_member(fd, size, 0, size);
}

struct image *image_from_buffer(struct buffer *buffer)
{
    OWNED(image) struct image *image = NEW(struct image);
    image->owned_bytes = buffer->items;
    image->bytes = buffer_span(buffer);
    *buffer = (struct buffer){0};
    return read_headers(image) ? MOVE(image) : NULL;
}

struct image *image_from_bytes(struct span bytes)
{
    struct buffer copy = {0};
    buffer_put(&copy, bytes.bytes, bytes.size);
    return image_from_buffer(&copy);
}

struct error *image_open(const char *path, struct image **out)
{
    /* Paths come from recordings and debug files, and merely opening a device can set it going. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_new("%s is not a regular file", path);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno("cannot open %s", path);
    *out = image_from_fd(fd, status.st_size);
    if (!*out)
        return error_new("%s is not a little-endian ELF file", path);
    (*out)->path = string_copy(path);
    return NULL;
}

struct image *image_open_build(const char *path, const struct build_id *id)
{
    OWNED(image) struct image *image = NULL;
    if (!id->size || error_discard(image_open(path, &image)))
        return NULL;
    return build_id_matches(&image->build_id, id) ? MOVE(image) : NULL;
}

void image_destroy(struct image *image)
{
    if (!image)
        return;
    vector_each (section, &image->sections) {
        if (!section->compressed)
            continue;
        free((void *)section->compressed->unpacked.bytes);
        cache_entry_deinit(&section->compressed->cached);
        free(section->compressed);
    }
    vector_free(&image->sections);
    elf_end(image->elf);
    vector_free(&image->segments);
    mapped_file_deinit(&image->file);
    free(image->owned_bytes);
    free(image->path);
    free(image);
}

bool image_is_intact(const struct image *image)
{
    return hash_checked_part(image) == image->checked_hash;
}

static const struct section_header *find_section(const struct image *image, const char *name)
{
    vector_each (header, &image->sections)
        if (strcmp(header->name, name) == 0 || (header->compressed && is_gnu_compressed(header) &&
                                                strcmp(header->name + 2, name + 1) == 0))
            return header;
    return NULL;
}

bool image_has_section(struct image *image, const char *name)
{
    const struct section_header *header = find_section(image, name);
    return header && header->fields.sh_type != SHT_NOBITS;
}

bool image_lacks_code(struct image *image)
{
    const struct section_header *header = find_section(image, ".text");
    return header && header->fields.sh_type == SHT_NOBITS;
}

static struct span unpacked(const struct image *image, const struct section_header *header,
                            struct span stored)
{
    struct compressed_section *section = header->compressed;
    if (once_begin(&section->unpacked_once)) {
        section->unpacked = unpack_section(stored, is_gnu_compressed(header) ? PACKING_GNU
                                                   : image->word_size == 8   ? PACKING_ELF_64
                                                                             : PACKING_ELF_32);
        once_end(&section->unpacked_once);
    }
    return section->unpacked;
}

struct section image_section(struct image *image, const char *name)
{
    const struct section_header *header = find_section(image, name);
    if (!header || header->fields.sh_type == SHT_NOBITS)
        return (struct section){0};
    struct span bytes = span_slice(image->bytes, header->fields.sh_offset, header->fields.sh_size);
    if (header->compressed)
        bytes = unpacked(image, header, bytes);
    return (struct section){.bytes = bytes, .address = bytes.size ? header->fields.sh_addr : 0};
}

static void load_through_cache(struct image *image, const struct section_header *header)
{
    struct compressed_section *section = header->compressed;
    struct cache_key key = {.kind = "section",
                            .build_id = image->build_id,
                            .fingerprint =
                                hash_mix(image->fingerprint) + (header - image->sections.items)};
    if (!cache_get(&key, &section->cached)) {
        struct span bytes = image_section(image, header->name).bytes;
        if (image_is_intact(image))
            cache_put(&key, bytes);
        return;
    }
    section->next_cached = image->cached_sections;
    while (!atomic_compare_exchange_weak(&image->cached_sections, &section->next_cached, section))
        continue;
}

struct section image_cached_section(struct image *image, const char *name)
{
    const struct section_header *header = find_section(image, name);
    struct compressed_section *section = header && image->fingerprint ? header->compressed : NULL;
    if (section && once_begin(&section->cached_once)) {
        load_through_cache(image, header);
        once_end(&section->cached_once);
    }
    return section && section->cached.bytes.size
               ? (struct section){.bytes = section->cached.bytes, .address = header->fields.sh_addr}
               : image_section(image, name);
}

bool image_cached_sections_are_intact(const struct image *image)
{
    for (const struct compressed_section *section = image->cached_sections; section;
         section = section->next_cached)
        if (!cache_entry_is_intact(&section->cached))
            return false;
    return true;
}

struct span image_bytes_at(const struct image *image, uint64_t address)
{
    vector_each (segment, &image->segments) {
        uint64_t within = address - segment->address;
        if (within < segment->file_size)
            return span_from(span_slice(image->bytes, segment->file_offset, segment->file_size),
                             within);
    }
    return (struct span){0};
}

const struct segment *image_code_segment(const struct image *image, uint64_t address)
{
    vector_each (segment, &image->segments)
        if (segment->executable && address - segment->address < segment->file_size)
            return segment;
    return NULL;
}

bool image_starts_code_at(const struct image *image, uint64_t file_offset)
{
    vector_each (segment, &image->segments)
        if (segment->executable && segment->file_offset - file_offset < SMALLEST_PAGE)
            return true;
    return false;
}

bool image_mapping_address(const struct image *image, uint64_t file_offset, uint64_t size,
                           uint64_t *address)
{
    /* lld packs segments, so that several share a page of the file: only executable ones count. */
    const struct segment *best = NULL;
    file_offset -= image->member_offset;
    vector_each (segment, &image->segments) {
        bool starts_here = segment->file_offset - file_offset < SMALLEST_PAGE;
        if (!segment->executable || !segment_overlaps(segment, file_offset, size))
            continue;
        if (!best || starts_here)
            best = segment;
        if (starts_here)
            break;
    }
    if (best)
        *address = best->address - best->file_offset + file_offset;
    return best != NULL;
}

uint64_t image_code_hash(struct image *image)
{
    /* A segment can hold the ELF header, which stripping changes. */
    struct span code = image_section(image, ".text").bytes;
    vector_each (segment, &image->segments)
        if (!code.size && segment->executable)
            code = span_slice(image->bytes, segment->file_offset, segment->file_size);
    uint64_t hash = 0;
    for (struct cursor cursor = cursor_over(code); cursor.left;) {
        struct span block = cursor_take(&cursor, MIN(cursor.left, HASH_BLOCK));
        hash = XXH3_64bits_withSeed(block.bytes, block.size, hash);
        if (block.size == HASH_BLOCK)
            mapped_file_release(&image->file, block);
    }
    return hash | 1;
}
