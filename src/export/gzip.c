#include "export/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

void gzip_put(struct span bytes, struct buffer *out)
{
    enum { GZIP_WINDOW_BITS = 15 + 16, MEMORY_LEVEL = 8, STEP = 1 << 20 };
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        memory_checked(NULL);
    for (int status = Z_OK; status != Z_STREAM_END;) {
        size_t offered = MIN(bytes.size, STEP);
        vector_reserve(out, out->count + STEP);
        stream.next_in = bytes.bytes;
        stream.avail_in = offered;
        stream.next_out = out->items + out->count;
        stream.avail_out = STEP;
        status = deflate(&stream, offered == bytes.size ? Z_FINISH : Z_NO_FLUSH);
        bytes = span_from(bytes, offered - stream.avail_in);
        out->count += STEP - stream.avail_out;
    }
    deflateEnd(&stream);
}
