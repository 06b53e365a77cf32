#include "elf/namesakes.h"

#include "base/map.h"
#include "base/row_set.h"
#include "base/sort.h"
#include "elf/symbol_name.h"

#include <xxhash.h>

/* Few bits sort in few passes, and equal hashes are told apart by name anyway. */
static uint64_t hash_stem(const char *name)
{
    return (uint32_t)XXH3_64bits(name, symbol_stem_length(name));
}

static const char *symbol_at(const struct namesakes *namesakes, uint32_t index, GElf_Sym *out)
{
    return gelf_getsym(namesakes->table, index, out) ? span_string(namesakes->names, out->st_name)
                                                     : "";
}

/* Linkers make hidden functions local, and ThinLTO makes static ones hidden. */
static bool is_static(const GElf_Sym *symbol, const char *name)
{
    return (GELF_ST_BIND(symbol->st_info) == STB_LOCAL &&
            GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT) ||
           (GELF_ST_VISIBILITY(symbol->st_other) == STV_HIDDEN && symbol_serial(name));
}

static void index_table(struct namesakes *namesakes)
{
    uint32_t file = 0;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(namesakes->table, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        file = type == STT_FILE ? (uint32_t)i : file;
        if (type != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = span_string(namesakes->names, symbol.st_name);
        bool is_local = is_static(&symbol, name);
        if (is_local ? symbol_may_be_internal(name) : !symbol_is_mangled(name))
            vector_push(&namesakes->by_stem, (struct namesake){.stem_hash = hash_stem(name),
                                                               .symbol = i,
                                                               .file = is_local * file});
    }
    sort_by_leading_key(namesakes->by_stem.items, namesakes->by_stem.count,
                        sizeof(struct namesake));
}

bool namesakes_init(struct namesakes *namesakes, struct image *image)
{
    *namesakes = (struct namesakes){0};
    for (Elf_Scn *section = NULL; image && (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        Elf_Data *names = elf_getdata(elf_getscn(image->elf, header.sh_link), NULL);
        if (!names || !names->d_buf || !(namesakes->table = elf_getdata(section, NULL)))
            return false;
        namesakes->names = (struct span){.bytes = names->d_buf, .size = names->d_size};
        namesakes->address_mask = UINT64_MAX - (image->machine == EM_ARM); /* The Thumb bit. */
        index_table(namesakes);
        return true;
    }
    return false;
}

/* One function, which may have several symbols. */
struct instance {
    uint64_t file, serial;
};

struct member {
    struct instance instance;
    bool is_clone, is_wanted;
};

typedef VECTOR(struct member) member_list;

static member_list members_of(const struct namesakes *namesakes, const char *name, uint64_t address)
{
    member_list members = {0};
    size_t length = symbol_stem_length(name);
    uint64_t hash = hash_stem(name);
    size_t end = vector_rank(&namesakes->by_stem, stem_hash, hash), first = end;
    while (first && namesakes->by_stem.items[first - 1].stem_hash == hash)
        first--;
    for (size_t i = first; i < end; i++) {
        const struct namesake *entry = &namesakes->by_stem.items[i];
        GElf_Sym symbol = {0};
        const char *other = symbol_at(namesakes, entry->symbol, &symbol);
        if (symbol_stem_length(other) != length || memcmp(other, name, length) != 0)
            continue;
        uint64_t serial = symbol_serial(other);
        vector_push(&members,
                    (struct member){
                        .instance = {.file = entry->file, .serial = serial},
                        .is_clone = other[length] && !serial,
                        .is_wanted = (symbol.st_value & namesakes->address_mask) == address,
                    });
    }
    return members;
}

/* The clones of a global function are local. They are those in a file without the function. */
static void adopt_clones(member_list *members)
{
    SCOPED(map) struct map has_original = {0};
    vector_each (member, members)
        if (!member->is_clone)
            map_set(&has_original, member->instance.file, true);
    vector_each (member, members)
        if (map_get(&has_original, 0) && !map_get(&has_original, member->instance.file))
            member->instance.file = 0;
}

static const char *file_of(const struct namesakes *namesakes, struct instance instance)
{
    return instance.file ? symbol_at(namesakes, instance.file, &(GElf_Sym){0}) : "";
}

struct symbol_origin namesakes_origin(const struct namesakes *namesakes, const char *name,
                                      uint64_t address)
{
    struct symbol_origin origin = {.file = ""};
    if (!namesakes->table)
        return origin;
    OWNED_VECTOR member_list members = members_of(namesakes, name, address);
    adopt_clones(&members);
    ROW_SET(struct instance) instances = {0};
    size_t wanted = SIZE_MAX;
    vector_each (member, &members) {
        size_t id = row_set_intern(&instances, member->instance);
        wanted = member->is_wanted ? id : wanted;
    }
    if (wanted == SIZE_MAX) {
        origin.ordinal = origin.siblings = origin.namesakes = 1;
    } else {
        origin.file = file_of(namesakes, instances.items[wanted]);
        origin.namesakes = instances.count;
        for (size_t id = 0; id < instances.count; id++) {
            origin.siblings += strcmp(file_of(namesakes, instances.items[id]), origin.file) == 0;
            origin.ordinal = id == wanted ? origin.siblings : origin.ordinal;
        }
    }
    row_set_free(&instances);
    return origin;
}

void namesakes_deinit(struct namesakes *namesakes)
{
    vector_free(&namesakes->by_stem);
}
