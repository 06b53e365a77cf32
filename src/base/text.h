/* Numbers from text, and outside text made safe to show. */
#pragma once

#include "base/buffer.h"

/** A whole string of decimal digits, or of hexadecimal ones after 0x. */
bool text_to_uint(const char *text, uint64_t *out);
/** A whole string that is a finite decimal number, not below zero. */
bool text_to_double(const char *text, double *out);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/** What follows the last slash. */
const char *text_file_name(const char *path);

/** What a regular noun ends in after @p count. */
static inline const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

enum text_use {
    TEXT_FOR_DATA,     /* valid UTF-8 */
    TEXT_FOR_TERMINAL, /* and no control character, so it stays on one line and moves no cursor */
};

/** Append @p text, with U+FFFD in place of what does not suit @p use. */
void text_put_clean(struct buffer *out, const char *text, enum text_use use);
/** The same as a new string. */
char *text_clean(const char *text, enum text_use use);
/** Lower-case hexadecimal. @p out holds two characters for each byte, and a NUL. */
void text_hex(struct span bytes, char *out);
