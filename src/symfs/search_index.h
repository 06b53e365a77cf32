/* The ELF files under the directories of --search. Zero is an empty index. */
#pragma once

#include "symfs/wanted_files.h"

/** How much a file has to say. A higher one is better. */
enum richness { STRIPPED, HAS_SYMBOLS, HAS_DEBUG_INFO };

struct elf_file {
    char *path; /* absolute, without symbolic links */
    struct binary_identity identity;
    enum richness richness;
    bool has_code; /* a separate debug file has none */
};

/** False unless @p path is an ELF file. The code is hashed only if @p wants_code_hash. */
bool elf_file_init(struct elf_file *file, const char *path, bool wants_code_hash);
void elf_file_deinit(struct elf_file *file);

struct search_index {
    VECTOR(struct elf_file) files;
    bool has_code_hashes;
};

/** Add all that is under @p directory, except what is under @p skipped, which need not exist. */
MUST_CHECK struct error *search_index_add(struct search_index *index, const char *directory,
                                          const char *skipped);
/** The richest match that has code, or the richest that has none; or NULL. */
const struct elf_file *search_index_find(struct search_index *index,
                                         const struct binary_identity *identity, bool has_code);
void search_index_deinit(struct search_index *index);
