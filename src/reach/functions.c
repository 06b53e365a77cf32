#include "reach/functions.h"

/* How far to look back for a function that has other entry points inside it. */
enum { MAX_NESTED = 16 };

/* Note each label by where its name lies. True if the image has a full symbol table. */
static bool find_labels(struct image *image, struct map *labels)
{
    bool has_symtab = false;
    for (Elf_Scn *section = NULL; image && (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        has_symtab |= header.sh_type == SHT_SYMTAB;
        Elf_Data *table = elf_getdata(section, NULL);
        Elf_Data *text = elf_getdata(elf_getscn(image->elf, header.sh_link), NULL);
        GElf_Sym symbol;
        for (int i = 0; table && text && gelf_getsym(table, i, &symbol); i++)
            if (GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE && symbol.st_shndx != SHN_UNDEF)
                map_set(labels, (uintptr_t)text->d_buf + symbol.st_name, true);
    }
    return has_symtab;
}

struct functions functions_of(struct binary *binary)
{
    struct functions functions = {0};
    const struct symbols *symbols = binary_symbols(binary);
    SCOPED(map) struct map labels = {0};
    functions.is_stripped =
        !find_labels(binary->image, &labels) && !find_labels(binary_debug_image(binary), &labels);
    struct reach_function *last = NULL;
    vector_each (symbol, &symbols->sorted) {
        if (map_get(&labels, (uintptr_t)symbol->name) ||
            !image_code_segment(binary->image, symbol->address))
            continue;
        if (!last || last->address != symbol->address) {
            last = vector_at(&functions.sorted, functions.sorted.count);
            *last = (struct reach_function){.address = symbol->address,
                                            .first_name = functions.names.count};
        }
        last->size = MAX(last->size, symbol->size);
        last->name_count++;
        vector_push(&functions.names, symbol->name);
    }
    return functions;
}

struct reach_function *functions_find(const struct functions *functions, uint64_t address)
{
    size_t after = vector_rank(&functions->sorted, address, address);
    for (size_t i = after; i > 0 && after - i < MAX_NESTED; i--) {
        struct reach_function *function = &functions->sorted.items[i - 1];
        if (address - function->address < MAX(function->size, 1))
            return function;
    }
    return NULL;
}

void functions_apply_coverage(struct functions *functions, const struct coverage *coverage,
                              const struct reach_module *module)
{
    vector_each (point, &module->points) {
        struct reach_function *function = functions_find(functions, point->address);
        if (!function) {
            functions->unnamed_points++;
            continue;
        }
        function->sampled_run =
            coverage_earlier_run(coverage, function->sampled_run, point->sampled_run);
        if (point->callers > function->callers) {
            function->called_run = point->called_run;
            function->position = point->position;
            function->callers = point->callers;
        }
    }
}

void functions_deinit(struct functions *functions)
{
    vector_free(&functions->sorted);
    vector_free(&functions->names);
}
