#include "unwind/art_code.h"

#include "base/text.h"
#include "elf/exports.h"

static bool is_jit_cache(const char *path)
{
    return (strstr(path, "dalvik-") && strstr(path, "jit-code-cache")) ||
           (text_starts_with(path, "/memfd:") &&
            (strstr(path, "jit-cache") || strstr(path, "jit-zygote-cache")));
}

bool art_code_is_jit_cache(const struct binary *binary)
{
    return !binary->image && is_jit_cache(binary->path);
}

bool art_code_is_oat(const struct binary *binary)
{
    struct image *image = binary_image(binary);
    return image && image_find_export(image, "oatdata");
}

bool art_code_has_path(const char *path)
{
    return is_jit_cache(path) || text_ends_with(path, ".oat") || text_ends_with(path, ".odex") ||
           (strstr(path, "/dalvik-cache/") && text_ends_with(path, "@classes.dex"));
}
