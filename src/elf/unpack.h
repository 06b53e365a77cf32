/* Compressed sections of ELF files. */
#pragma once

#include "base/buffer.h"

enum packing {
    PACKING_ELF_32, /* SHF_COMPRESSED, with zlib or zstd */
    PACKING_ELF_64,
    PACKING_GNU, /* a .zdebug section */
};

/** The content, whose bytes the caller frees. Empty if it is damaged, or there is no room. */
struct span unpack_section(struct span stored, enum packing packing);
/** The same for the xz of .gnu_debugdata, unless it has much more than @p max_size bytes. */
struct buffer unpack_xz(struct span packed, size_t max_size);
