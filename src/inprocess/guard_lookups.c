#include "inprocess/guard_lookups.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <gnu/lib-names.h>

/* Returns the protection of the segment that holds @p address, or 0 for the next object. */
static int find_protection(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        if (at->p_type == PT_LOAD &&
            (uintptr_t)address - object->dlpi_addr - at->p_vaddr < at->p_memsz)
            return PROT_READ | (at->p_flags & PF_W ? PROT_WRITE : 0) |
                   (at->p_flags & PF_X ? PROT_EXEC : 0);
    return 0;
}

void guard_redirect_lookups(const char *name, const void *original, const void *replacement)
{
    Dl_info info;
    ElfW(Sym) *symbol = NULL;
    /* Another wrapper that comes after ours may have yet to look for libc's. */
    if (!dladdr1(original, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        strcmp(info.dli_sname, name) != 0 || strcmp(basename(info.dli_fname), LIBC_SO) != 0)
        return;
    size_t page_size = getpagesize();
    void *page = (void *)((uintptr_t)&symbol->st_value & -page_size);
    int protection = dl_iterate_phdr(find_protection, &symbol->st_value);
    if (!protection || mprotect(page, page_size, protection | PROT_WRITE) < 0)
        return;
    symbol->st_value += (uintptr_t)replacement - (uintptr_t)original;
    mprotect(page, page_size, protection);
}
#else
void guard_redirect_lookups(const char *name, const void *original, const void *replacement)
{
    (void)name;
    (void)original;
    (void)replacement;
}
#endif
