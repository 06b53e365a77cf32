#include "inprocess/sampler_pages.h"

#include "inprocess/python_arenas.h"

#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A region is a gigabyte of addresses. Pages beyond the last stay unknown. */
enum { REGION_PAGES = 1 << 18, MAX_REGIONS = 32, MAX_EARLY_HEAP_PAGES = 1024 };

static atomic_uintptr_t region_numbers[MAX_REGIONS]; /* plus one */
static atomic_uchar page_bits[MAX_REGIONS][REGION_PAGES / 8];
static uintptr_t first_heap_page;
static struct arena_allocator arenas;

/* The kernel reads the new mask before it looks at the request, which is none that it knows. */
bool sampler_page_probe(uintptr_t page)
{
    return page && syscall(SYS_rt_sigprocmask, -1L, page * SAMPLER_PAGE_BYTES, NULL, 8L) < 0 &&
           errno == EINVAL;
}

static atomic_uchar *byte_of(uintptr_t page, bool adds_region)
{
    uintptr_t number = page / REGION_PAGES + 1;
    for (size_t i = 0; i < MAX_REGIONS; i++) {
        uintptr_t held = region_numbers[i];
        if (!held && !adds_region)
            break;
        if ((!held && atomic_compare_exchange_strong(&region_numbers[i], &held, number)) ||
            held == number)
            return &page_bits[i][page % REGION_PAGES / 8];
    }
    return NULL;
}

static void mark_range(uintptr_t start, size_t size, bool is_readable)
{
    for (uintptr_t page = start / SAMPLER_PAGE_BYTES; page * SAMPLER_PAGE_BYTES < start + size;
         page++) {
        atomic_uchar *byte = byte_of(page, is_readable);
        if (byte && is_readable)
            *byte |= 1 << page % 8;
        else if (byte)
            *byte &= ~(1 << page % 8);
    }
}

static void *allocate_arena(void *context, size_t size)
{
    void *address = arenas.allocate(context, size);
    if (address)
        mark_range((uintptr_t)address, size, true);
    return address;
}

static void release_arena(void *context, void *address, size_t size)
{
    mark_range((uintptr_t)address, size, false);
    arenas.release(context, address, size);
}

/* Static types, strings and code are there. What is loaded with the program is never unloaded. */
static int mark_data(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        if (at->p_type == PT_LOAD && at->p_flags & PF_W)
            mark_range(object->dlpi_addr + at->p_vaddr, at->p_memsz, true);
    return 0;
}

/* Only glibc tells it without a system call. */
static uintptr_t heap_end(void)
{
#ifdef __GLIBC__
    return (uintptr_t)sbrk(0);
#else
    return 0;
#endif
}

void sampler_pages_begin(void)
{
    dl_iterate_phdr(mark_data, NULL);
    first_heap_page = heap_end() / SAMPLER_PAGE_BYTES;
    for (int i = 0; i < MAX_EARLY_HEAP_PAGES && sampler_page_probe(first_heap_page - 1); i++)
        first_heap_page--;
    if (!PyObject_GetArenaAllocator || !PyObject_SetArenaAllocator)
        return;
    PyObject_GetArenaAllocator(&arenas);
    PyObject_SetArenaAllocator(
        &(struct arena_allocator){arenas.context, allocate_arena, release_arena});
}

bool sampler_page_is_known(uintptr_t page)
{
    if (page >= first_heap_page && page * SAMPLER_PAGE_BYTES < heap_end())
        return true;
    const atomic_uchar *byte = byte_of(page, false);
    return byte && *byte >> page % 8 & 1;
}
