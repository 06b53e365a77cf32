#include "binary/binary.h"

#include "base/text.h"
#include "binary/vdso_names.h"

struct image *binary_image(const struct binary *binary)
{
    return binary->image && image_is_intact(binary->image) ? binary->image : NULL;
}

struct image *binary_debug_image(struct binary *binary)
{
    if (once_begin(&binary->debug_image_once)) {
        struct debug_query query = {.path = binary->path,
                                    .build_id = binary->build_id,
                                    .image = binary->image,
                                    .search = binary->search};
        if (binary->build_id.size || binary_image(binary))
            binary->debug_image = debug_search(&query);
        once_end(&binary->debug_image_once);
    }
    return binary->debug_image && image_is_intact(binary->debug_image) ? binary->debug_image : NULL;
}

const struct go_table *binary_go_table(struct binary *binary)
{
    if (once_begin(&binary->go_table_once)) {
        if (binary_image(binary))
            binary->go_table = go_table_of(binary->image);
        once_end(&binary->go_table_once);
    }
    return &binary->go_table;
}

static bool has_source_of_symbols(const struct binary *binary)
{
    return binary->image ? image_is_intact(binary->image) : binary->is_named_by_debug_file;
}

bool binary_has_unstripped_symbols(struct binary *binary)
{
    return (binary_image(binary) && image_has_section(binary->image, ".symtab")) ||
           binary_debug_image(binary);
}

static void load_symbols(struct binary *binary)
{
    if (binary->image) {
        symbols_add_image(&binary->symbols, binary->image);
        binary->plt = plt_extent(binary->image);
    }
    if (!binary->image || !image_has_section(binary->image, ".symtab")) {
        if (binary_debug_image(binary))
            symbols_add_image(&binary->symbols, binary->debug_image);
        else
            go_table_add_symbols(binary_go_table(binary), &binary->symbols);
    }
    symbols_finish(&binary->symbols);
}

const struct symbols *binary_symbols(struct binary *binary)
{
    static const struct symbols none;
    if (!has_source_of_symbols(binary))
        return &none;
    if (once_begin(&binary->symbols_once)) {
        load_symbols(binary);
        once_end(&binary->symbols_once);
    }
    return &binary->symbols;
}

const struct symbol *binary_find_symbol(struct binary *binary, uint64_t address)
{
    return symbols_find(binary_symbols(binary), address);
}

const struct symbol *binary_find_name(struct binary *binary, uint64_t address)
{
    const struct symbols *symbols = binary_symbols(binary);
    if (symbols != &binary->symbols)
        return NULL;
    const struct symbol *symbol = symbols_find(symbols, address);
    bool is_vdso = binary->kind == BINARY_VDSO;
    bool may_be_stub = address >= binary->plt.start && address < binary->plt.end;
    /* mold gives its stubs symbols of its own making. */
    if (!binary->image || !(may_be_stub || is_vdso) ||
        (symbol && !symbol->is_open_ended && !strstr(symbol->name, "$plt")))
        return symbol;
    if (once_begin(&binary->stubs_once)) {
        if (is_vdso)
            vdso_add_jump_targets(binary->image, &binary->symbols, &binary->stubs);
        else
            plt_add_symbols(binary->image, &binary->symbols, &binary->stub_names, &binary->stubs);
        symbols_finish(&binary->stubs);
        once_end(&binary->stubs_once);
    }
    const struct symbol *stub = symbols_find(&binary->stubs, address);
    return stub ? stub : symbol;
}

size_t binary_name_length(const char *name)
{
    const char *version = strchrnul(name, '@');
    return text_ends_with(version, PLT_SUFFIX) ? strlen(name) : (size_t)(version - name);
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    symbols_deinit(&binary->symbols);
    symbols_deinit(&binary->stubs);
    arena_deinit(&binary->stub_names);
    image_destroy(binary->debug_image);
    image_destroy(binary->image);
    free(binary->path);
    free(binary);
}
