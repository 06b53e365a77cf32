/* A call-frame table, and its records. */
#pragma once

#include "elf/image.h"

enum cfi_result { CFI_FOUND, CFI_ABSENT, CFI_DAMAGED };

struct cfi_index_entry {
    uint64_t start, offset;
};

/** One section of call-frame information. Zero is an empty table. It borrows from the image. */
struct cfi_table {
    struct section section;
    bool is_eh_frame;
    uint8_t word_size;
    struct span linker_index; /* the sorted table of .eh_frame_hdr */
    uint64_t linker_index_base;
    VECTOR(struct cfi_index_entry) own_index; /* where the linker made none */
};

void cfi_table_init_eh_frame(struct cfi_table *table, struct image *image);
void cfi_table_init_debug_frame(struct cfi_table *table, struct image *image);
/** From an .eh_frame that is in no image. */
void cfi_table_init_section(struct cfi_table *table, struct section eh_frame, uint8_t word_size);
void cfi_table_deinit(struct cfi_table *table);

/** Where the last function that starts at or below @p address ends, or 0. */
uint64_t cfi_covered_until(const struct cfi_table *table, uint64_t address);

/** A frame description entry, with what it inherits from its common information entry. */
struct fde {
    uint64_t start, size;
    struct span common_instructions, instructions;
    uint64_t code_alignment, return_register;
    int64_t data_alignment;
    uint8_t pointer_encoding;
    bool has_augmentation_data, is_signal_frame;
};

/** The entry that starts last at or below @p address. It may end before the address. */
enum cfi_result fde_find(const struct cfi_table *table, uint64_t address, struct fde *fde);
/** Read a pointer in a DW_EH_PE encoding. @p cursor is within @p section. */
uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, const struct section *section,
                          uint8_t word_size);
