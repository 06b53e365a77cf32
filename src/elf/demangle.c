#include "elf/demangle.h"

#include "base/buffer.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

/* A short name can refer to its own parts so often that it would take hours to spell out. */
enum { LONGEST_NAME = 64 * 1024 };

struct spelling {
    struct buffer text;
    jmp_buf too_long;
};

static void append(const char *text, size_t length, void *context)
{
    struct spelling *spelling = context;
    if (spelling->text.count + length > LONGEST_NAME)
        longjmp(spelling->too_long, 1);
    buffer_put(&spelling->text, text, length);
}

/* Rust comes first, since its older names are also valid as C++. */
static bool spell(const char *name, struct spelling *spelling)
{
    if (setjmp(spelling->too_long))
        return false;
    bool may_be_rust = name[1] == 'R' || strstr(name, "17h"); /* The older end in a hash. */
    if (may_be_rust && rust_demangle_callback(name, 0, append, spelling))
        return true;
    spelling->text.count = 0;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, append, spelling);
}

char *demangle(const char *name)
{
    if (name[0] != '_')
        return NULL;
    /* ThinLTO numbers the local functions that it exports, differently in each build. */
    const char *suffix = name + strcspn(name, "@"), *number = strstr(name, ".llvm.");
    OWNED_MEMORY char *mangled = string_copy(name);
    mangled[(number && number < suffix ? number : suffix) - name] = 0;
    struct spelling spelling = {0};
    if (!spell(mangled, &spelling)) {
        buffer_deinit(&spelling.text);
        return NULL;
    }
    buffer_put_text(&spelling.text, suffix);
    return buffer_text(&spelling.text);
}
