#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_put_format(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        vector_reserve(buffer, buffer->count + room);
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer->items + buffer->count, room, format, arguments);
        va_end(arguments);
        if (length < 0 || (size_t)length < room) {
            buffer->count += MAX(length, 0);
            return;
        }
        room = (size_t)length + 1;
    }
}
