#include "engine/heap_library.h"

#include "base/text.h"
#include "elf/image.h"
#include "engine/preload.h"
#include "inprocess/heap_door.h"
#include "inprocess/sampler_channel.h"
#include "os/launch.h"
#include "unwind/arch.h"

/* Scripts can name scripts. */
enum { MAX_SCRIPT_DEPTH = 4 };

static bool has_text(struct span bytes, const char *text)
{
    return memmem(bytes.bytes, bytes.size, text, strlen(text) + 1);
}

/* What the kernel would run for it. NULL if there is nothing, which exec will say. */
static char *find_interpreted_by(const char *command)
{
    char *path = launch_find_program(command);
    for (int depth = 0; path && depth < MAX_SCRIPT_DEPTH; depth++) {
        SCOPED(mapped_file) struct mapped_file file = {0};
        if (error_discard(mapped_file_open(&file, path)))
            break;
        char line[256] = "";
        memcpy(line, file.span.bytes ?: (const uint8_t *)"", MIN(file.span.size, sizeof line - 1));
        if (text_starts_with(line, ELFMAG))
            break;
        char *name = line + 2 + strspn(line + 2, " \t");
        name[strcspn(name, " \t\n")] = 0;
        free(path);
        path = string_copy(text_starts_with(line, "#!") ? name : "/bin/sh");
    }
    return path;
}

static struct error *check_named(const char *path, const char *loader)
{
    OWNED(image) struct image *image = NULL;
    TRY(image_open(path, &image));
    if (!has_text(image->bytes, HEAP_DOOR_MAGIC) || !has_text(image->bytes, SAMPLER_MAGIC))
        return error_new("%s is not the heap's library of Sonde " SONDE_VERSION, path);
    if (!text_starts_with(basename(path), HEAP_LIBRARY_STEM))
        return error_new("the name of %s must start with " HEAP_LIBRARY_STEM, path);
    if (image->machine != arch_native_machine())
        return error_new("%s is built for another CPU or word size than Sonde", path);
    if (loader && has_text(image->bytes, "libc.so.6") != !!strstr(loader, "ld-linux"))
        return error_new("%s is built for another C library than the program, whose loader is %s",
                         path, loader);
    return NULL;
}

struct error *heap_library_preload(const char *named, const char *command, char **out)
{
    OWNED_MEMORY char *program = command ? find_interpreted_by(command) : NULL, *loader = NULL;
    TRY(program ? preload_check_program(program, &loader) : NULL);
    if (!named && loader && !preload_suits_loader(loader))
        return error_new("%s uses another C library (%s) than Sonde's library was built for: build "
                         "one for it, and name that with --heap-library",
                         program, loader);
    OWNED_MEMORY char *path = NULL;
    if (!named)
        TRY(preload_find(HEAP_LIBRARY, &path));
    else if (!(path = realpath(named, NULL)))
        return error_errno("cannot open %s", named);
    TRY(named ? check_named(path, loader) : NULL);
    return preload_value_first(path, out);
}
