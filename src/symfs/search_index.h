/* The ELF files under the directories of --search. Zero is an empty shelf. */
#pragma once

#include "symfs/wanted_files.h"

/** How much a file has to say. A higher one is better. */
enum richness { STRIPPED, HAS_SYMBOLS, HAS_DEBUG_INFO };

struct elf_file {
    char *path; /* absolute, without symbolic links */
    struct identity identity;
    enum richness richness;
    bool has_code; /* a separate debug file has none */
};

/** False unless @p path is an ELF file. The code is hashed only if @p wants_code_hash. */
bool elf_file_init(struct elf_file *file, const char *path, bool wants_code_hash);
void elf_file_deinit(struct elf_file *file);

struct shelf {
    VECTOR(struct elf_file) files;
    bool has_code_hashes;
};

/** Add all that is under @p directory, except what is under @p skipped, which need not exist. */
MUST_CHECK struct error *shelf_add(struct shelf *shelf, const char *directory, const char *skipped);
/** The richest match that has code, or the richest that has none; or NULL. */
const struct elf_file *shelf_find(struct shelf *shelf, const struct identity *identity,
                                  bool has_code);
void shelf_deinit(struct shelf *shelf);
