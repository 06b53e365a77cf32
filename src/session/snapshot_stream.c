#include "session/snapshot_stream.h"

/* In a stream, each has its size in 8 bytes, and a byte that asks for the dated copy. */
struct error *snapshot_write(struct output *output, struct span bytes, char **dated_path)
{
    if (output->path) {
        TRY(output_replace(output, bytes));
        return dated_path ? output_save_dated(output, bytes, dated_path) : NULL;
    }
    SCOPED(buffer) struct buffer head = {0};
    buffer_put_uint(&head, bytes.size, 8);
    buffer_put_uint(&head, dated_path != NULL, 1);
    TRY(output_write(output, buffer_span(&head), UINT64_MAX));
    return output_write(output, bytes, UINT64_MAX);
}

bool snapshot_stream_next(struct span *pending, struct span *bytes, bool *is_dated)
{
    struct cursor cursor = cursor_over(*pending);
    uint64_t size = cursor_u64(&cursor);
    *is_dated = cursor_u8(&cursor);
    *bytes = cursor_take(&cursor, size);
    if (!cursor.failed)
        *pending = (struct span){cursor.at, cursor.left};
    return !cursor.failed;
}
