#include "binary/binary.h"

struct image *binary_image(const struct binary *binary)
{
    return binary->image && image_is_intact(binary->image) ? binary->image : NULL;
}

static struct image *open_debug_image(const struct build_id *id)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    OWNED_MEMORY char *path = string_format("/usr/lib/debug/.build-id/%.2s/%s.debug", hex, hex + 2);
    OWNED(image) struct image *image = NULL;
    if (error_discard(image_open(path, &image)))
        return NULL;
    return build_id_matches(&image->build_id, id) ? MOVE(image) : NULL;
}

struct image *binary_debug_image(struct binary *binary)
{
    if (!binary->has_debug_image && binary->build_id.size)
        binary->debug_image = open_debug_image(&binary->build_id);
    binary->has_debug_image = true;
    return binary->debug_image;
}

const struct go_table *binary_go_table(struct binary *binary)
{
    if (!binary->has_go_table && binary_image(binary))
        binary->go_table = go_table_of(binary->image);
    binary->has_go_table = true;
    return &binary->go_table;
}

const struct symbols *binary_symbols(struct binary *binary)
{
    if (binary->has_symbols || !binary_image(binary))
        return &binary->symbols;
    binary->has_symbols = true;
    symbols_add_image(&binary->symbols, binary->image);
    if (!image_section(binary->image, ".symtab").bytes.size) {
        if (binary_debug_image(binary))
            symbols_add_image(&binary->symbols, binary->debug_image);
        else
            go_table_add_symbols(binary_go_table(binary), &binary->symbols);
    }
    symbols_finish(&binary->symbols);
    return &binary->symbols;
}

const struct symbol *binary_find_symbol(struct binary *binary, uint64_t address)
{
    return binary_image(binary) ? symbols_find(binary_symbols(binary), address) : NULL;
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    symbols_deinit(&binary->symbols);
    image_destroy(binary->debug_image);
    image_destroy(binary->image);
    free(binary->path);
    free(binary);
}
