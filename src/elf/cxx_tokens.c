#include "elf/cxx_tokens.h"

#include "base/buffer.h"
#include "base/text.h"

#include <ctype.h>

size_t cxx_token_length(const char *at)
{
    if (isdigit((unsigned char)*at)) {
        size_t digits = strspn(at, CXX_DIGITS);
        return digits + strnlen(at + digits, MIN(strtoul(at, NULL, 10), CXX_MAX_LENGTH));
    }
    size_t number =
        strspn(at + 1, *at == 'S' ? CXX_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" : CXX_DIGITS);
    if (strchr("STA", *at) && at[1 + number] == '_')
        return 2 + number;
    if (*at == 'L' && islower((unsigned char)at[1]))
        return 2 + strspn(at + 2, CXX_DIGITS "abcdefn");
    return strchr("CD", *at) && number ? 2 : 1;
}

size_t cxx_outer_parameter_length(const char *at)
{
    if (!text_starts_with(at, "TL"))
        return 0;
    size_t length = 2;
    for (int part = 0; part < 2; part++) {
        length += strspn(at + length, CXX_DIGITS);
        if (at[length++] != '_')
            return 0;
    }
    return length;
}

size_t cxx_outer_argument_length(const char *at)
{
    if (!text_starts_with(at, "fL") || !isdigit((unsigned char)at[2]))
        return 0;
    size_t length = 2 + strspn(at + 2, CXX_DIGITS "prVK");
    return at[length] == '_' ? length + 1 : 0;
}

size_t cxx_template_declaration_length(const char *at)
{
    size_t length = text_starts_with(at, "Tt") ? 2 : 0;
    while (length && (text_starts_with(at + length, "Ty") || text_starts_with(at + length, "Tp")))
        length += 2;
    return length && at[length] == 'E' ? length + 1 : 0;
}

size_t cxx_plain_concept_length(const char *at)
{
    bool is_nested = *at == 'N';
    size_t length = is_nested;
    if (at[length] == 'S')
        length += at[length + 1] == 't' ? 2 : cxx_token_length(at + length);
    if (!isdigit((unsigned char)at[length]))
        return 0;
    length += cxx_token_length(at + length);
    return is_nested ? (at[length] == 'E') * (length + 1) : (at[length] != 'I') * length;
}

void cxx_untag_constructors(char *mangled)
{
    for (char *at = mangled; *at;) {
        bool is_constructor = *at == 'C' && isdigit((unsigned char)at[1]);
        char *end = at += cxx_token_length(at);
        while (is_constructor && *end == 'B' && isdigit((unsigned char)end[1]))
            end += 1 + cxx_token_length(end + 1);
        if (end != at && *end == 'I')
            memmove(at, end, strlen(end) + 1);
    }
}
