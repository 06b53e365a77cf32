/* Compressed sections of ELF files. */
#pragma once

#include "base/cursor.h"

enum packing {
    PACKING_ELF_32, /* SHF_COMPRESSED, with zlib or zstd */
    PACKING_ELF_64,
    PACKING_GNU, /* a .zdebug section */
};

/** The content, whose bytes the caller frees. Empty if it is damaged, or there is no room. */
struct span unpack_section(struct span stored, enum packing packing);
