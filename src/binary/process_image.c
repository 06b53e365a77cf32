#include "binary/process_image.h"

#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum { MAX_BYTES = 256 << 20 };

struct piece {
    uint64_t start, end, offset, inode;
};

typedef VECTOR(struct piece) piece_list;

/* The run of mappings of @p path around @p start. Offsets can repeat where segments share a page.
 */
static void list_pieces(int32_t pid, uint64_t start, const char *path, piece_list *out)
{
    OWNED_MEMORY char *maps = file_read_text("/proc/%d/maps", pid);
    bool has_start = false;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        struct piece piece;
        int name = 0;
        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64 " %n", &piece.start,
               &piece.end, &piece.offset, &piece.inode, &name);
        if (!name || !piece.inode)
            continue;
        if (!text_starts_with(line + name, path) ||
            (out->count && out->items[0].inode != piece.inode)) {
            if (has_start)
                break;
            out->count = 0;
        }
        if (text_starts_with(line + name, path)) {
            vector_push(out, piece);
            has_start |= start - piece.start < piece.end - piece.start;
        }
    }
    out->count = has_start ? out->count : 0;
}

static void drop_section_headers(struct buffer *bytes)
{
    if (bytes->items[EI_CLASS] == ELFCLASS64) {
        Elf64_Ehdr *header = (void *)bytes->items;
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    } else {
        Elf32_Ehdr *header = (void *)bytes->items;
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    }
}

struct image *process_image_read(int32_t pid, uint64_t start, const char *path, uint64_t inode)
{
    OWNED_VECTOR piece_list pieces = {0};
    list_pieces(pid, start, path, &pieces);
    if (!pieces.count || pieces.items[0].offset || (inode && pieces.items[0].inode != inode))
        return NULL;
    uint64_t size = sizeof(Elf64_Ehdr), base = pieces.items[0].start;
    vector_each (piece, &pieces)
        size = MAX(size, piece->offset + (piece->end - piece->start));
    OWNED_MEMORY char *memory_path = string_format("/proc/%d/mem", pid);
    OWNED_FD int memory = open(memory_path, O_RDONLY | O_CLOEXEC);
    char magic[SELFMAG];
    if (size > MAX_BYTES || pread(memory, magic, SELFMAG, (off_t)base) != SELFMAG ||
        memcmp(magic, ELFMAG, SELFMAG) != 0)
        return NULL;

    SCOPED(buffer)
    struct buffer bytes = {.items = memory_new(size, 1), .count = size, .capacity = size};
    /* Backwards, so that a page that the program cannot have written to wins. */
    while (pieces.count) {
        const struct piece *piece = &pieces.items[--pieces.count];
        if (pread(memory, bytes.items + piece->offset, piece->end - piece->start,
                  (off_t)piece->start) <= 0 &&
            start - piece->start < piece->end - piece->start)
            return NULL;
    }
    drop_section_headers(&bytes);
    struct image *image = image_from_buffer(&bytes);
    if (image && image->segments.count)
        image->load_bias =
            base - (image->segments.items[0].address - image->segments.items[0].file_offset);
    return image;
}
