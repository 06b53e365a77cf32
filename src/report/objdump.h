/* Disassembly, by whichever objdump on this machine knows the binary's instruction set. */
#pragma once

#include "elf/image.h"

struct objdump_settings {
    const char *program; /* NULL to find one */
    const char *style;   /* for -M, or NULL */
    bool no_demangle;
};

struct instruction {
    uint64_t address;
    char *text; /* safe for a terminal */
};

/** By address. Zero is empty. */
struct instructions {
    struct instruction *items;
    size_t count, capacity;
};

/** The code from the ELF address @p start up to @p end. The error says what to install. */
MUST_CHECK struct error *objdump_disassemble(const struct objdump_settings *settings,
                                             struct image *image, uint64_t start, uint64_t end,
                                             struct instructions *out);
void instructions_deinit(struct instructions *instructions);
