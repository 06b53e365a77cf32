/*
 * One little-endian ELF file in memory: its identity, segments and sections. Threads may share an
 * image through the functions here. libelf is not thread-safe: of its calls on `elf`, they may
 * share only gelf_getphdr().
 */
#pragma once

#include "base/build_id.h"
#include "base/file.h"

#include <gelf.h>

struct segment {
    uint64_t address, file_offset, file_size;
    bool executable;
};

static inline bool segment_overlaps(const struct segment *segment, uint64_t file_offset,
                                    uint64_t size)
{
    return segment->file_offset < file_offset + size &&
           file_offset < segment->file_offset + segment->file_size;
}

/** Empty where the image has no such section. */
struct section {
    struct span bytes;
    uint64_t address;
};

struct section_header {
    const char *name; /* "" if it is damaged */
    GElf_Shdr fields;
    struct compressed_section *compressed; /* NULL unless it is */
};

struct image {
    char *path; /* of the file that was opened; NULL for an image from memory */
    struct span bytes;
    Elf *elf;
    uint16_t machine;
    uint8_t word_size;
    bool has_symtab;
    uint64_t entry;
    struct build_id build_id;
    /* Tells this file, as it is now, from others with its build id. 0 for an image from memory. */
    uint64_t fingerprint;
    VECTOR(struct segment) segments;        /* the loadable ones */
    VECTOR(struct section_header) sections; /* by their index */
    struct span dynamic;
    uint64_t member_offset; /* in the archive from which it is mapped */
    uint64_t load_bias;     /* of a copy from memory, in which the loader has relocated `dynamic` */
    struct section eh_frame_hdr; /* by program header: section headers may be gone */

    struct mapped_file file;
    void *owned_bytes;
    _Atomic(struct compressed_section *) cached_sections; /* a list */
    struct span checked_part; /* the part whose hash shows that the file was overwritten */
    uint64_t checked_hash;
};

/** NULL unless the first @p size bytes of the regular file @p fd are an ELF image. */
struct image *image_from_fd(int fd, uint64_t size);
/** The same for a part of the file. */
struct image *image_from_member(int fd, uint64_t file_size, uint64_t offset, uint64_t size);
/** An image that takes over the bytes of @p buffer, or NULL. */
struct image *image_from_buffer(struct buffer *buffer);
/** An image from a copy of @p bytes, or NULL. */
struct image *image_from_bytes(struct span bytes);
MUST_CHECK struct error *image_open(const char *path, struct image **out);
/** The file @p path if it has the build id @p id, or else NULL. */
struct image *image_open_build(const char *path, const struct build_id *id);
void image_destroy(struct image *image);
DEFINE_OWNED(image)

/** False once the file has been overwritten in place, after which nothing in it is trusted. */
bool image_is_intact(const struct image *image);
/** Whether the section has bytes in the file. This decompresses nothing. */
bool image_has_section(struct image *image, const char *name);
/** Whether the code was left out, as it is in a separate debug file. */
bool image_lacks_code(struct image *image);
/** A section by name, decompressed. */
struct section image_section(struct image *image, const char *name);
/**
 * The same, but a large one is mapped from the cache. Nothing that is read from it counts unless
 * image_cached_sections_are_intact() holds afterwards.
 */
struct section image_cached_section(struct image *image, const char *name);
bool image_cached_sections_are_intact(const struct image *image);
/** The bytes from the ELF address @p address to the end of its segment. */
struct span image_bytes_at(const struct image *image, uint64_t address);
/** The executable segment that holds the ELF address @p address, or NULL. */
const struct segment *image_code_segment(const struct image *image, uint64_t address);
/** Whether an executable segment would be mapped from @p file_offset of the image. */
bool image_starts_code_at(const struct image *image, uint64_t file_offset);
/**
 * The ELF address at which an executable mapping of @p size bytes from @p file_offset starts. Of
 * segments that start in one page it takes the first, as a loader does: see mapping_create_among().
 */
bool image_mapping_address(const struct image *image, uint64_t file_offset, uint64_t size,
                           uint64_t *address);
/** The identity of an image without a build id. Stripping does not change it. Never 0. */
uint64_t image_code_hash(struct image *image);
