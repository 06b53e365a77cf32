#include "binary/image.h"

#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { SMALLEST_PAGE = 4096, HASH_BLOCK = 1 << 20 };

static void read_program_header(struct image *image, const GElf_Phdr *header)
{
    struct span bytes = span_slice(image->bytes, header->p_offset, header->p_filesz);
    if (header->p_type == PT_LOAD) {
        vector_push(&image->segments, (struct segment){header->p_vaddr, header->p_offset,
                                                       header->p_filesz, header->p_flags & PF_X});
    } else if (header->p_type == PT_GNU_EH_FRAME) {
        image->eh_frame_hdr = (struct section){bytes, header->p_vaddr};
    } else if (header->p_type == PT_NOTE && !image->build_id.size) {
        image->build_id = build_id_from_notes(bytes);
        if (image->build_id.size)
            image->witness = bytes;
    }
}

static bool read_headers(struct image *image)
{
    GElf_Ehdr header;
    size_t count;
    elf_version(EV_CURRENT);
    if (!span_starts_with(image->bytes, ELFMAG, SELFMAG))
        return false;
    image->elf = elf_memory((char *)image->bytes.bytes, image->bytes.size);
    if (!image->elf || !gelf_getehdr(image->elf, &header) ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || elf_getphdrnum(image->elf, &count) != 0)
        return false;
    image->machine = header.e_machine;
    image->word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    image->entry = header.e_entry;
    image->witness = span_slice(image->bytes, 0, sizeof(Elf32_Ehdr));
    GElf_Phdr program_header;
    for (size_t i = 0; i < count && gelf_getphdr(image->elf, i, &program_header); i++)
        read_program_header(image, &program_header);
    /* Kernel modules have no program headers, and Go's linker lists only its own note in them. */
    if (!image->build_id.size) {
        struct span notes = image_section(image, ".note.gnu.build-id").bytes;
        image->build_id = build_id_from_notes(notes);
    }
    image->witness_hash = XXH3_64bits(image->witness.bytes, image->witness.size);
    return true;
}

struct image *image_from_fd(int fd, uint64_t size)
{
    OWNED(image) struct image *image = NEW(struct image);
    if (!mapped_file_init(&image->file, fd, size))
        return NULL;
    image->bytes = image->file.span;
    return read_headers(image) ? MOVE(image) : NULL;
}

struct image *image_from_bytes(struct span bytes)
{
    OWNED(image) struct image *image = NEW(struct image);
    image->owned_bytes = memory_copy(bytes.bytes, bytes.size);
    image->bytes = (struct span){image->owned_bytes, bytes.size};
    return read_headers(image) ? MOVE(image) : NULL;
}

struct error *image_open(const char *path, struct image **out)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno("cannot open %s", path);
    *out = S_ISREG(status.st_mode) ? image_from_fd(fd, status.st_size) : NULL;
    if (!*out)
        return error_new("%s is not a little-endian ELF file", path);
    (*out)->path = string_copy(path);
    return NULL;
}

void image_destroy(struct image *image)
{
    if (!image)
        return;
    elf_end(image->elf);
    vector_free(&image->segments);
    mapped_file_deinit(&image->file);
    free(image->owned_bytes);
    free(image->path);
    free(image);
}

bool image_is_intact(const struct image *image)
{
    return XXH3_64bits(image->witness.bytes, image->witness.size) == image->witness_hash;
}

static bool is_gnu_compressed_name(const char *found, const char *wanted)
{
    return text_starts_with(found, ".zdebug") && strcmp(found + 2, wanted + 1) == 0;
}

struct section image_section(struct image *image, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(image->elf, &names) != 0)
        return (struct section){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        const char *found =
            gelf_getshdr(section, &header) ? elf_strptr(image->elf, names, header.sh_name) : NULL;
        if (!found || header.sh_type == SHT_NOBITS)
            continue;
        if (is_gnu_compressed_name(found, name))
            elf_compress_gnu(section, 0, 0); /* Fails harmlessly the second time. */
        else if (strcmp(found, name) != 0)
            continue;
        if ((header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0)
            break;
        Elf_Data *data = elf_getdata(section, NULL);
        if (data && data->d_buf)
            return (struct section){{data->d_buf, data->d_size}, header.sh_addr};
    }
    return (struct section){0};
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

bool image_mapping_address(const struct image *image, uint64_t file_offset, uint64_t size,
                           uint64_t *address)
{
    /* lld packs segments, so that several share a page of the file: only executable ones count. */
    const struct segment *best = NULL;
    vector_each (segment, &image->segments) {
        bool overlaps = segment->file_offset < file_offset + size &&
                        file_offset < segment->file_offset + segment->file_size;
        bool starts_here = segment->file_offset - file_offset < SMALLEST_PAGE;
        if (segment->executable && overlaps && (!best || starts_here))
            best = segment;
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
