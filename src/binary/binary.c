#include "binary/binary.h"

#include "base/text.h"
#include "elf/startup.h"
#include "elf/vdso_names.h"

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
    return (binary->image && binary->image->has_symtab && binary_image(binary)) ||
           binary_debug_image(binary);
}

static struct image *debug_image_for_symbols(struct binary *binary)
{
    bool has_symtab = binary->image && binary->image->has_symtab;
    return has_symtab ? NULL : binary_debug_image(binary);
}

static const struct symbols *all_symbols(struct binary *binary)
{
    if (once_begin(&binary->symbols_once)) {
        struct image *debug = debug_image_for_symbols(binary);
        if (binary->image)
            symbols_add_image(&binary->symbols, binary->image);
        if (debug)
            symbols_add_image(&binary->symbols, debug);
        go_table_replace_symbols(binary_go_table(binary), &binary->symbols);
        symbols_finish(&binary->symbols);
        once_end(&binary->symbols_once);
    }
    return &binary->symbols;
}

const struct symbols *binary_symbols(struct binary *binary)
{
    static const struct symbols none;
    return has_source_of_symbols(binary) ? all_symbols(binary) : &none;
}

static const struct symbol *find_alias(struct binary *binary, uint64_t address, size_t index)
{
    if (once_begin(&binary->lookup_once)) {
        struct symbol_sources sources = {.own = binary->image,
                                         .debug = debug_image_for_symbols(binary)};
        if (!cached_symbols_init(&binary->cached_symbols, sources))
            cached_symbols_put(sources, all_symbols(binary));
        if (binary->image)
            binary->plt = plt_extent(binary->image);
        once_end(&binary->lookup_once);
    }
    const struct symbol *symbol;
    return cached_symbols_find(&binary->cached_symbols, address, index, &symbol)
               ? symbol
               : symbols_find_alias(all_symbols(binary), address, index);
}

static const struct symbol *find_symbol(struct binary *binary, uint64_t address)
{
    return find_alias(binary, address, 0);
}

const struct symbol *binary_find_alias(struct binary *binary, uint64_t address, size_t index)
{
    return has_source_of_symbols(binary) ? find_alias(binary, address, index) : NULL;
}

const struct symbol *binary_find_symbol(struct binary *binary, uint64_t address)
{
    return has_source_of_symbols(binary) ? find_symbol(binary, address) : NULL;
}

static const struct symbol *find_resolver(void *binary, uint64_t address)
{
    return find_symbol(binary, address);
}

static const struct symbol *find_startup_code(struct binary *binary, uint64_t address)
{
    if (once_begin(&binary->startup_once)) {
        startup_add_symbols(binary->image, &binary->startup);
        symbols_finish(&binary->startup);
        once_end(&binary->startup_once);
    }
    return symbols_find(&binary->startup, address);
}

const struct symbol *binary_find_name(struct binary *binary, uint64_t address)
{
    if (!has_source_of_symbols(binary))
        return NULL;
    const struct symbol *symbol = find_symbol(binary, address);
    bool is_vdso = binary->kind == BINARY_VDSO;
    bool may_be_stub = address >= binary->plt.start && address < binary->plt.end;
    if (binary->image && !symbol && !may_be_stub && !is_vdso)
        return find_startup_code(binary, address);
    /* mold gives its stubs symbols of its own making. */
    if (!binary->image || !(may_be_stub || is_vdso) ||
        (symbol && !symbol->is_open_ended && !strstr(symbol->name, "$plt")))
        return symbol;
    if (once_begin(&binary->stubs_once)) {
        if (is_vdso)
            vdso_add_symbols(binary->image, all_symbols(binary), &binary->stubs);
        else
            plt_add_symbols(binary->image,
                            (struct symbol_finder){.find = find_resolver, .context = binary},
                            &binary->stub_names, &binary->stubs);
        symbols_finish(&binary->stubs);
        once_end(&binary->stubs_once);
    }
    const struct symbol *stub = symbols_find(&binary->stubs, address);
    return stub ? stub : symbol;
}

struct symbol_origin binary_symbol_origin(struct binary *binary, const char *name, uint64_t address)
{
    if (!has_source_of_symbols(binary))
        return (struct symbol_origin){.file = ""};
    if (once_begin(&binary->namesakes_once)) {
        if (!namesakes_init(&binary->namesakes, binary->image))
            namesakes_init(&binary->namesakes, binary_debug_image(binary));
        once_end(&binary->namesakes_once);
    }
    return namesakes_origin(&binary->namesakes, name, address);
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
    cached_symbols_deinit(&binary->cached_symbols);
    symbols_deinit(&binary->stubs);
    symbols_deinit(&binary->startup);
    namesakes_deinit(&binary->namesakes);
    arena_deinit(&binary->stub_names);
    image_destroy(binary->debug_image);
    image_destroy(binary->image);
    if (binary->jit_frames)
        cfi_table_deinit(binary->jit_frames);
    free(binary->jit_frames);
    free(binary->path);
    free(binary);
}
