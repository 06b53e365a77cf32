#include "elf/symbol_name.h"

#include "base/text.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define COLD ".cold"
#define OPENMP_PREFIX ".omp"

enum { MODULE_HASH_DIGITS = 32 };

/* A number must follow, since in Java and Go dots separate names. */
static const char *number_after(const char *text, const char *marker)
{
    const char *number = text_starts_with(text, marker) ? text + strlen(marker) : "";
    return isdigit((unsigned char)*number) ? number : NULL;
}

/* The number at @p dot, if it is one that keeps namesakes apart. */
static const char *serial_at(const char *name, const char *dot)
{
    static const char *const markers[] = {".lto_priv.", ".llvm.", ".__uniq."};
    const char *number = text_starts_with(name, OPENMP_PREFIX) ? number_after(dot, ".") : NULL;
    for (size_t i = 0; i < ARRAY_COUNT(markers) && !number; i++)
        number = number_after(dot, markers[i]);
    return number;
}

static bool is_cold_suffix(const char *dot)
{
    const char *number = number_after(dot, COLD ".");
    return number ? !number[strspn(number, DIGITS)] : strcmp(dot, COLD) == 0;
}

static bool is_clone_suffix(const char *dot)
{
    return number_after(dot, ".constprop.") || number_after(dot, ".isra.") ||
           number_after(dot, ".part.") || number_after(dot, COLD ".") || strcmp(dot, COLD) == 0;
}

/* With CFI, as on Android, ThinLTO ends local names in a dollar and their file's MD5. NULL if not.
 */
static const char *module_hash_of(const char *name)
{
    const char *dollar = strrchr(name, '$');
    bool is_hash = dollar && dollar != name &&
                   strspn(dollar + 1, DIGITS "abcdef") == MODULE_HASH_DIGITS &&
                   strchr(".", dollar[1 + MODULE_HASH_DIGITS]);
    return is_hash ? dollar : NULL;
}

static void remove_span(char *start, size_t length)
{
    memmove(start, start + length, strlen(start + length) + 1);
}

void symbol_remove_hashes(char *name)
{
    static const char *const markers[] = {".llvm.", ".__uniq."};
    const char *hash = module_hash_of(name);
    if (hash)
        remove_span(name + (hash - name), 1 + MODULE_HASH_DIGITS);
    for (size_t i = 0; i < ARRAY_COUNT(markers); i++) {
        char *marker = strstr(name, markers[i]);
        size_t length = strlen(markers[i]);
        if (marker)
            remove_span(marker, length + strcspn(marker + length, "."));
    }
}

size_t symbol_stem_length(const char *name)
{
    const char *at = name;
    while (*at && *(at = strchrnul(at + 1, '.')) && !is_clone_suffix(at) && !serial_at(name, at))
        continue;
    const char *hash = module_hash_of(name);
    return (hash && hash < at ? hash : at) - name;
}

size_t symbol_length_without_cold(const char *name)
{
    const char *at = name;
    while (*at && *(at = strchrnul(at + 1, '.')) && !is_cold_suffix(at))
        continue;
    return at - name;
}

uint64_t symbol_serial(const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        const char *number = serial_at(name, dot);
        uint64_t serial = 0;
        for (; number && isdigit((unsigned char)*number); number++)
            serial = serial * 11 + (*number - '0' + 1);
        if (serial)
            return serial;
    }
    const char *hash = module_hash_of(name);
    return hash ? strtoull(hash + 1 + MODULE_HASH_DIGITS / 2, NULL, 16) : 0;
}

size_t symbol_length_without_number(const char *name)
{
    const char *dot = strchrnul(name, '.'), *number = number_after(dot, ".");
    return number && !number[strspn(number, DIGITS)] ? (size_t)(dot - name) : strlen(name);
}

bool symbol_may_be_fortran(const char *name)
{
    const char *end = strchrnul(name, '.');
    return isalpha((unsigned char)*name) && (end[-1] == '_' || number_after(end, "."));
}

bool symbol_is_padding(const char *name)
{
    return text_starts_with(name, "__pfx_") || text_starts_with(name, "__cfi_");
}

bool symbol_is_mangled(const char *name)
{
    return text_starts_with(name, "_Z") || text_starts_with(name, "_R");
}

/* The marks are those of a static function, of an anonymous namespace, and of clang's lambdas. */
bool symbol_may_be_internal(const char *name)
{
    if (!text_starts_with(name, "_Z"))
        return !symbol_is_mangled(name);
    for (const char *marker = strchr(name, 'L'); marker; marker = strchr(marker + 1, 'L'))
        if (isdigit((unsigned char)marker[1]))
            return true;
    return strstr(name, "_GLOBAL__N") || strstr(name, "$_");
}
