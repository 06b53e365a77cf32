#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

bool text_to_uint(const char *text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, text_starts_with(text, "0x") ? 16 : 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

bool text_to_double(const char *text, double *out)
{
    char *end;
    *out = strtod(text, &end);
    return end != text && !*end && isfinite(*out) && *out >= 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *text_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The length of the UTF-8 sequence of two bytes or more at @p at, or 0 if there is none. */
static size_t decode_sequence(const uint8_t *at, uint32_t *code)
{
    static const uint32_t min_code[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = __builtin_clz(~((uint32_t)at[0] << 24));
    if (length < 2 || length > 4)
        return 0;
    *code = at[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3f);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < min_code[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    bool breaks_or_reorders =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || breaks_or_reorders;
}

void text_put_clean(struct buffer *out, const char *text, enum text_use use)
{
    const uint8_t *at = (const uint8_t *)text;
    while (*at) {
        const uint8_t *plain = at;
        while (*at >= 0x20 && *at < 0x7f)
            at++;
        buffer_put(out, plain, at - plain);
        if (!*at)
            break;
        uint32_t code = *at;
        size_t length = code < 0x80 ? 1 : decode_sequence(at, &code);
        if (!length || (use == TEXT_FOR_TERMINAL && is_control(code)))
            buffer_put_text(out, "\xef\xbf\xbd");
        else
            buffer_put(out, at, length);
        at += MAX(length, 1);
    }
}

char *text_clean(const char *text, enum text_use use)
{
    struct buffer clean = {0};
    text_put_clean(&clean, text, use);
    return buffer_text(&clean);
}

void text_hex(struct span bytes, char *out)
{
    for (size_t i = 0; i < bytes.size; i++) {
        *out++ = "0123456789abcdef"[bytes.bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes.bytes[i] & 15];
    }
    *out = 0;
}
