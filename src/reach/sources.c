#include "reach/sources.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct search {
    const struct functions *functions;
    struct strings *paths;
    string_id *sources;
    const char *unit_name, *unit_directory;
    bool has_thumb_bit;
};

static string_id intern_path(const struct search *search, const char *name)
{
    if (!name || name[0] == '/' || !search->unit_directory || search->unit_directory[0] != '/')
        return strings_intern(search->paths, name);
    OWNED_MEMORY char *path = string_format("%s/%s", search->unit_directory, name);
    return strings_intern(search->paths, path);
}

/* The line table would name whatever was inlined at the entry, so the declaration is used. */
static int note_function(Dwarf_Die *die, void *context)
{
    struct search *search = context;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        start &= ~(Dwarf_Addr)search->has_thumb_bit;
        const struct reach_function *function = functions_find(search->functions, start);
        if (!function || function->address != start)
            continue;
        /* Older versions of libdw take file 0 of DWARF 5, the unit's own, for "none". */
        const char *name = dwarf_decl_file(die);
        search->sources[function - search->functions->sorted.items] =
            intern_path(search, name ? name : search->unit_name);
    }
    return DWARF_CB_OK;
}

static Dwarf *open_dwarf(struct image *image)
{
    return image ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
}

string_id *sources_of_functions(struct binary *binary, const struct functions *functions,
                                struct strings *paths)
{
    struct search search = {.functions = functions,
                            .paths = paths,
                            .sources = memory_new(functions->sorted.count + 1, sizeof(string_id)),
                            .has_thumb_bit = binary->image->machine == EM_ARM};
    Dwarf *dwarf = open_dwarf(binary->image);
    dwarf = dwarf ? dwarf : open_dwarf(binary_debug_image(binary));
    Dwarf_Die root, split_root;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, &split_root) == 0;) {
        Dwarf_Die *die = type == DW_UT_skeleton && split_root.addr ? &split_root : &root;
        Dwarf_Attribute directory;
        search.unit_name = dwarf_diename(die);
        search.unit_directory = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &directory));
        dwarf_getfuncs(die, note_function, &search, 0);
    }
    dwarf_end(dwarf);
    return search.sources;
}
