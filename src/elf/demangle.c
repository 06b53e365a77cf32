#include "elf/demangle.h"

#include "base/buffer.h"
#include "base/text.h"
#include "elf/cxx_constraints.h"
#include "elf/cxx_tokens.h"
#include "elf/symbol_name.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#define FORTRAN_MODULE_MARK "_MOD_"

/* A short name can refer to its own parts so often that it would take hours to spell out. */
enum { MAX_NAME_LENGTH = 64 * 1024 };
/* D's demangler cannot be stopped, and every three references can triple its work. */
enum { MAX_D_REFERENCES = 24, MAX_D_LENGTH = 1024 };

struct spelling {
    struct buffer text;
    struct cxx_tree tree;
    jmp_buf too_long;
};

static void append(const char *text, size_t length, void *context)
{
    struct spelling *spelling = context;
    if (spelling->text.count + length > MAX_NAME_LENGTH)
        longjmp(spelling->too_long, 1);
    buffer_put(&spelling->text, text, length);
}

static void put_utf8(struct buffer *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_put_uint(out, leads[more] | code >> 6 * more, 1);
    while (more--)
        buffer_put_uint(out, 0x80 | (code >> 6 * more & 0x3f), 1);
}

/* Put what the escape at @p at stands for, and return its length; 0 if there is none. */
static size_t put_rust_escape(struct buffer *out, const char *at)
{
    static const char *const escapes[][2] = {{"$SP$", "@"}, {"$BP$", "*"}, {"$RF$", "&"},
                                             {"$LT$", "<"}, {"$GT$", ">"}, {"$LP$", "("},
                                             {"$RP$", ")"}, {"$C$", ","},  {"..", "::"}};
    for (size_t i = 0; i < ARRAY_COUNT(escapes); i++) {
        if (text_starts_with(at, escapes[i][0])) {
            buffer_put_text(out, escapes[i][1]);
            return strlen(escapes[i][0]);
        }
    }
    if (!text_starts_with(at, "$u") || !isxdigit((unsigned char)at[2]))
        return 0;
    char *end;
    unsigned long code = strtoul(at + 2, &end, 16);
    if (*end != '$' || code < ' ' || code > 0x10ffff)
        return 0;
    put_utf8(out, code);
    return end + 1 - at;
}

/* In a legacy name, libiberty leaves a part as it is from the first letter beyond ASCII on. */
static void finish_rust_escapes(struct buffer *text)
{
    OWNED_MEMORY char *left = buffer_text(text);
    *text = (struct buffer){0};
    for (const char *at = left; *at;) {
        size_t length = put_rust_escape(text, at);
        if (!length)
            buffer_put(text, at, length = 1);
        at += length;
    }
}

/* Rust comes first, since its older names are also valid as C++. */
static bool spell_rust_or_cxx(const char *name, struct spelling *spelling)
{
    if (setjmp(spelling->too_long))
        return false;
    bool may_be_rust = name[1] == 'R' || strstr(name, "17h"); /* The older end in a hash. */
    if (may_be_rust && rust_demangle_callback(name, 0, append, spelling)) {
        if (name[1] != 'R' && strstr(buffer_text(&spelling->text), "$u"))
            finish_rust_escapes(&spelling->text);
        return true;
    }
    spelling->text.count = 0;
    if (cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, append, spelling))
        return true;
    spelling->text.count = 0;
    return cxx_tree_init(&spelling->tree, name) &&
           cplus_demangle_print_callback(DMGL_PARAMS | DMGL_ANSI, spelling->tree.root, append,
                                         spelling) &&
           !cxx_tree_left_constraint(buffer_text(&spelling->text));
}

static char *demangle_rust_or_cxx(const char *name)
{
    struct spelling spelling = {0};
    bool is_spelt = spell_rust_or_cxx(name, &spelling);
    cxx_tree_deinit(&spelling.tree);
    if (is_spelt)
        return buffer_text(&spelling.text);
    buffer_deinit(&spelling.text);
    return NULL;
}

static char *demangle_d(const char *name)
{
    size_t references = 0;
    for (const char *at = name; *at; at++)
        references += *at == 'Q';
    if (references > MAX_D_REFERENCES || strlen(name) > MAX_D_LENGTH)
        return NULL;
    /* GDC's thunks are _DTi, an offset, and the function's name. */
    bool is_thunk = text_starts_with(name, "_DTi");
    OWNED_MEMORY char *own = string_copy(is_thunk ? name + 4 + strspn(name + 4, CXX_DIGITS) : name);
    OWNED_MEMORY char *text = dlang_demangle(own, DMGL_PARAMS | DMGL_ANSI);
    if (!text && strstr(own, "NkM")) {
        /* libiberty knows a parameter's "return scope" only as "scope return". */
        for (char *at = own; (at = strstr(at, "NkM")); at += 3)
            at[0] = 'M', at[1] = 'N', at[2] = 'k';
        text = dlang_demangle(own, DMGL_PARAMS | DMGL_ANSI);
    }
    if (!text || strlen(text) > MAX_NAME_LENGTH)
        return NULL;
    return is_thunk ? string_format("thunk to %s", text) : MOVE(text);
}

/* gfortran writes the module and the procedure in lower case. A submodule follows a dot. */
static char *demangle_fortran(const char *name)
{
    const char *module = name + strlen("__");
    size_t length = strspn(module, "abcdefghijklmnopqrstuvwxyz0123456789_.");
    if (!islower((unsigned char)*module) ||
        !text_starts_with(module + length - 1, FORTRAN_MODULE_MARK))
        return NULL;
    const char *procedure = module + length - 1 + strlen(FORTRAN_MODULE_MARK);
    return *procedure ? string_format("%.*s::%s", (int)length - 1, module, procedure) : NULL;
}

/* GNAT marks only a library-level subprogram. Its other names could be C's. */
static char *demangle_ada(const char *name)
{
    OWNED_MEMORY char *text = ada_demangle(name, 0);
    return *text && *text != '<' ? MOVE(text) : NULL;
}

static char *demangle_whole(const char *name)
{
    if (text_starts_with(name, "_ada_"))
        return demangle_ada(name);
    if (name[1] == '_')
        return demangle_fortran(name);
    if (name[1] == 'D')
        return demangle_d(name);
    return demangle_rust_or_cxx(name);
}

/* The libraries know only some of the suffixes that compilers add, each in some schemes. */
static char *demangle_with_suffix(char *name)
{
    char *text = demangle_whole(name), *dot = strchr(name, '.');
    if (text || !dot)
        return text;
    *dot = 0;
    OWNED_MEMORY char *stem = demangle_whole(name);
    return stem ? string_format("%s [clone .%s]", stem, dot + 1) : NULL;
}

char *demangle(const char *name)
{
    if (name[0] != '_' || (name[1] == '_' && !strstr(name, FORTRAN_MODULE_MARK)))
        return NULL;
    const char *version = name + strcspn(name, "@");
    OWNED_MEMORY char *mangled = string_copy(name);
    mangled[version - name] = 0;
    symbol_remove_hashes(mangled);
    if (mangled[1] == 'Z' && strchr(mangled, 'B'))
        cxx_untag_constructors(mangled);
    OWNED_MEMORY char *text = demangle_with_suffix(mangled);
    return text && *version ? string_format("%s%s", text, version) : MOVE(text);
}
