/* The instructions and lines of a generated function, from the jitdump that its process left. */
#pragma once

#include "base/file.h"
#include "elf/image.h"
#include "profile/profile.h"
#include "runtime/jit_table.h"

/** Zero is none. */
struct jit_code {
    struct mapped_file dump;
    struct jit_table table;
    const struct jit_symbol *symbol;
};

/** False unless the profile's jitdumps have just one code of this @p name around @p address. */
bool jit_code_find(struct jit_code *code, const struct profile *profile, const char *name,
                   uint64_t address);
/** The code as an ELF image, for a disassembler; or NULL. */
struct image *jit_code_image(const struct jit_code *code);
/** "FILE:LINE" of @p address, or NULL. The caller frees it. */
char *jit_code_position(const struct jit_code *code, uint64_t address);
void jit_code_deinit(struct jit_code *code);
