#include "elf/unpack.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

enum {
    METHOD_ZLIB = 1,
    METHOD_ZSTD = 2,
    USUAL_RATIO = 32, /* more than debug information reaches */
    MAX_RATIO = 1032, /* the best that zlib can do */
    XZ_BLOCK = 1 << 16,
    XZ_PRESET_DICTIONARY = 64 << 20, /* the largest, which even a small file can ask for */
};

/* Through zlib, this is a third of the time that `script` takes. */
static bool inflate_all(struct span stored, void *out, size_t size)
{
    struct libdeflate_decompressor *inflater = memory_checked(libdeflate_alloc_decompressor());
    enum libdeflate_result result =
        libdeflate_zlib_decompress(inflater, stored.bytes, stored.size, out, size, NULL);
    libdeflate_free_decompressor(inflater);
    return result == LIBDEFLATE_SUCCESS;
}

/* libelf could do this, but before version 0.189 it knows no zstd. */
struct span unpack_section(struct span stored, enum packing packing)
{
    struct cursor cursor = cursor_over(stored);
    size_t word = packing == PACKING_ELF_64 ? 8 : 4;
    uint32_t method = cursor_uint(&cursor, word);
    uint64_t size;
    if (packing == PACKING_GNU) {
        method = span_starts_with(stored, "ZLIB", 4) ? METHOD_ZLIB : 0;
        size = __builtin_bswap64(cursor_u64(&cursor));
    } else {
        size = cursor_uint(&cursor, word);
        cursor_take(&cursor, word);
    }
    stored = cursor_take(&cursor, cursor.left);
    /* A damaged size must not pass for exhausted memory, so the allocation is allowed to fail. */
    errno = 0;
    OWNED_MEMORY uint8_t *bytes =
        size && size == (size_t)size && size / MAX_RATIO <= stored.size ? malloc(size) : NULL;
    bool is_whole = bytes && (method == METHOD_ZSTD
                                  ? ZSTD_decompress(bytes, size, stored.bytes, stored.size) == size
                                  : method == METHOD_ZLIB && inflate_all(stored, bytes, size));
    if (!is_whole && size / USUAL_RATIO <= stored.size)
        memory_check_errno();
    return is_whole ? (struct span){MOVE(bytes), size} : (struct span){0};
}

struct buffer unpack_xz(struct span packed, size_t max_size)
{
    lzma_stream stream = {.next_in = packed.bytes, .avail_in = packed.size};
    struct buffer bytes = {0};
    lzma_ret result = lzma_stream_decoder(&stream, max_size + XZ_PRESET_DICTIONARY, 0);
    while (result == LZMA_OK && bytes.count < max_size) {
        vector_reserve(&bytes, bytes.count + XZ_BLOCK);
        stream.next_out = bytes.items + bytes.count;
        stream.avail_out = XZ_BLOCK;
        result = lzma_code(&stream, LZMA_FINISH);
        bytes.count = stream.total_out;
    }
    lzma_end(&stream);
    if (result == LZMA_MEM_ERROR)
        memory_checked(NULL);
    if (result != LZMA_STREAM_END)
        buffer_deinit(&bytes);
    return bytes;
}
