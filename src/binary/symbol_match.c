#include "binary/symbol_match.h"

#include "base/text.h"
#include "elf/symbol_name.h"

#include <ctype.h>

enum { MAX_ALIASES = 4096 };

/* But for a suffix, and for the digit that tells the variants of a constructor or destructor. */
static bool is_same_name(const char *name, const char *symbol)
{
    size_t length = symbol_stem_length(name), i = 0;
    while (i < length && name[i] == symbol[i])
        i++;
    if (i && i < length && symbol_is_mangled(name) && strchr("CD", name[i - 1]) &&
        isdigit((unsigned char)name[i]) && isdigit((unsigned char)symbol[i]))
        i++;
    return strncmp(name + i, symbol + i, length - i) == 0 && strchr(".@$", symbol[length]);
}

/* A library defines __libc_write, and exports it as write. */
static bool is_public_name(const char *name, const char *symbol)
{
    return *name == '_' && !symbol_is_mangled(name) &&
           memmem(name, strlen(name), symbol, strcspn(symbol, "@."));
}

static bool has_identifier(const char *mangled, const char *word, size_t length)
{
    OWNED_MEMORY char *encoded = string_format("%zu%.*s", length, (int)length, word);
    return strstr(mangled, encoded);
}

static size_t identifier_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] & 0x80)
        length++;
    return length;
}

/* Without a linkage name, what counts is how many words of the scoped name the symbol has. */
static int count_shared_words(struct declared_names function, const char *mangled)
{
    const char *own = function.name + (*function.name == '~');
    if (!text_starts_with(own, "operator") &&
        !memmem(mangled, strlen(mangled), own, strcspn(own, "<")))
        return 0;
    int count = 1;
    for (const char *at = function.scoped ?: own; *at;) {
        size_t length = identifier_length(at);
        count += length && has_identifier(mangled, at, length);
        at += length ?: 1;
    }
    return count;
}

int symbol_match(struct declared_names function, const char *symbol)
{
    if (!*function.name)
        return 0;
    if (is_same_name(function.name, symbol) || is_public_name(function.name, symbol))
        return SYMBOL_MATCH_EXACT;
    return symbol_is_mangled(symbol) && !symbol_is_mangled(function.name)
               ? count_shared_words(function, symbol)
               : 0;
}

bool symbol_is_version_at(const char *symbol, struct binary *binary, uint64_t address)
{
    const struct symbol *alias;
    for (size_t i = 0; i < MAX_ALIASES && (alias = binary_find_alias(binary, address, i)); i++)
        if (text_starts_with(alias->name, symbol) && alias->name[strlen(symbol)] == '@')
            return true;
    return false;
}

const struct symbol *symbol_match_at(struct declared_names function, struct binary *binary,
                                     uint64_t address)
{
    const struct symbol *best = NULL, *alias;
    int best_match = 0;
    for (size_t i = 0; i < MAX_ALIASES && (alias = binary_find_alias(binary, address, i)); i++) {
        int match = symbol_match(function, alias->name);
        if (match > best_match ||
            (best && match == best_match && strspn(alias->name, "_") < strspn(best->name, "_"))) {
            best = alias;
            best_match = match;
        }
    }
    return best;
}
