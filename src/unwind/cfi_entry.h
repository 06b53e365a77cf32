/* The records of a call-frame table. Private to the decoder. */
#pragma once

#include "unwind/cfi.h"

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
