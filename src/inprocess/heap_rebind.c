#include "inprocess/heap_rebind.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each of our CPUs has one kind of relocation. */
#if __SIZEOF_POINTER__ == 8
typedef Elf64_Rela relocation;
enum { DT_RELOCATIONS = DT_RELA, DT_RELOCATIONS_SIZE = DT_RELASZ };
#define SYMBOL_OF ELF64_R_SYM
#else
typedef Elf32_Rel relocation;
enum { DT_RELOCATIONS = DT_REL, DT_RELOCATIONS_SIZE = DT_RELSZ };
#define SYMBOL_OF ELF32_R_SYM
#endif

struct job {
    const struct dl_phdr_info *object;
    const struct rebinding *rebindings;
    size_t count;
    uintptr_t dynamic[DT_NUM]; /* by tag */
};

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *object, unsigned type, const void *address)
{
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        if (at->p_type == type &&
            (!address || (uintptr_t)address - object->dlpi_addr - at->p_vaddr < at->p_memsz))
            return at;
    return NULL;
}

bool heap_object_holds(const struct dl_phdr_info *object, const void *address)
{
    return address && segment_at(object, PT_LOAD, address);
}

/* The loader protects only the whole pages before the end of RELRO. */
static void store(const struct dl_phdr_info *object, void **slot, void *value)
{
    const ElfW(Phdr) *loaded = segment_at(object, PT_LOAD, slot);
    const ElfW(Phdr) *relro = segment_at(object, PT_GNU_RELRO, NULL);
    uintptr_t page_size = getpagesize(), page = (uintptr_t)slot & -page_size;
    uintptr_t start = relro ? object->dlpi_addr + relro->p_vaddr : 0;
    bool is_protected =
        relro && page >= (start & -page_size) && page + page_size <= start + relro->p_memsz;
    if (!loaded || !(loaded->p_flags & PF_W) ||
        (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) < 0))
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELAXED);
    if (is_protected)
        mprotect((void *)page, page_size, PROT_READ);
}

/* The loader adds the bias to these in place, except where it cannot write. */
static const void *table_at(const struct job *job, unsigned tag)
{
    uintptr_t address = job->dynamic[tag], bias = job->object->dlpi_addr;
    return (const void *)(address < bias ? address + bias : address);
}

static void rebind_table(const struct job *job, unsigned tag, unsigned size_tag)
{
    const relocation *first = table_at(job, tag);
    const ElfW(Sym) *symbols = table_at(job, DT_SYMTAB);
    for (size_t i = 0; i < job->dynamic[size_tag] / sizeof *first; i++) {
        if (!SYMBOL_OF(first[i].r_info))
            continue;
        const char *name =
            (const char *)table_at(job, DT_STRTAB) + symbols[SYMBOL_OF(first[i].r_info)].st_name;
        void **slot = (void **)(job->object->dlpi_addr + first[i].r_offset);
        for (const struct rebinding *at = job->rebindings; at < job->rebindings + job->count; at++)
            if (at->from && name[0] == at->name[0] && name[1] == at->name[1] &&
                strcmp(name, at->name) == 0 &&
                (*slot == at->from || (tag == DT_JMPREL && heap_object_holds(job->object, *slot))))
                store(job->object, slot, at->to);
    }
}

void heap_rebind(const struct dl_phdr_info *object, const struct rebinding *rebindings,
                 size_t count)
{
    const ElfW(Phdr) *segment = segment_at(object, PT_DYNAMIC, NULL);
    if (!segment)
        return;
    struct job job = {.object = object, .rebindings = rebindings, .count = count};
    for (const ElfW(Dyn) *at = (const void *)(object->dlpi_addr + segment->p_vaddr); at->d_tag;
         at++)
        if ((size_t)at->d_tag < DT_NUM)
            job.dynamic[at->d_tag] = at->d_un.d_val;
    rebind_table(&job, DT_RELOCATIONS, DT_RELOCATIONS_SIZE);
    rebind_table(&job, DT_JMPREL, DT_PLTRELSZ);
}
