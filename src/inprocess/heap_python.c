#include "inprocess/heap_python.h"

#include "inprocess/heap_wrapper.h"
#include "inprocess/python_arenas.h"
#include "inprocess/sampler_writer.h"

#include <string.h>

/* pymalloc passes what is larger, and what is empty, to malloc(). */
enum { LARGEST_SMALL = 512, SMALLEST_ARENA = 256 << 10 };
enum { DOMAIN_RAW, DOMAIN_MEM, DOMAIN_OBJECT };

/* PyMemAllocatorEx. Each function takes the context first. */
struct python_allocator {
    void *context;
    heap_function *allocate, *allocate_zeroed, *reallocate, *release;
};

static struct python_allocator pymalloc;
static struct arena_allocator arenas;

__attribute__((weak)) void PyMem_GetAllocator(int domain, struct python_allocator *out),
    PyMem_SetAllocator(int domain, struct python_allocator *allocator),
    _Py_DecRefShared(void *object);

static bool is_small(size_t size)
{
    return size - 1 < LARGEST_SMALL;
}

/*
 * A sampled object is put on malloc()'s heap, where free() sees its end. So Python's own frees,
 * which its builds inline, need no wrapper. pymalloc counts the blocks that it passes on, hence the
 * detour.
 */
static uintptr_t allocate_sampled(uintptr_t context, size_t size)
{
    unsigned reallocations = heap_reallocations;
    sampler_is_at_work = true;
    uintptr_t address = pymalloc.allocate(context, LARGEST_SMALL + 1, 0, 0);
    if (address)
        address = pymalloc.reallocate(context, address, size, 0) ?: address;
    sampler_is_at_work = false;
    /* A program that embeds Python can have given it something other than malloc(). */
    if (reallocations != heap_reallocations)
        heap_note_allocation(address, size);
    return address;
}

/* Large blocks count down here and again in malloc(). Distances have no memory, so that is no bias.
 */
static bool decide_if_small(size_t size)
{
    return heap_decide(size) && is_small(size);
}

__attribute__((noinline)) static uintptr_t allocate_due(HEAP_WORDS)
{
    return decide_if_small(b) ? allocate_sampled(a, b) : pymalloc.allocate(a, b, c, d);
}

static uintptr_t allocate(HEAP_WORDS)
{
    return heap_counts_down(b) ? allocate_due(a, b, c, d) : pymalloc.allocate(a, b, c, d);
}

__attribute__((noinline)) static uintptr_t allocate_zeroed_due(HEAP_WORDS)
{
    if (!decide_if_small(heap_product(b, c)))
        return pymalloc.allocate_zeroed(a, b, c, d);
    void *address = (void *)allocate_sampled(a, b * c);
    return address ? (uintptr_t)memset(address, 0, b * c) : 0;
}

static uintptr_t allocate_zeroed(HEAP_WORDS)
{
    return heap_counts_down(heap_product(b, c)) ? allocate_zeroed_due(a, b, c, d)
                                                : pymalloc.allocate_zeroed(a, b, c, d);
}

/* A block that came from malloc() stays there, however small it gets, and is not counted twice. */
__attribute__((noinline)) static uintptr_t reallocate_due(HEAP_WORDS)
{
    bool is_sampled = decide_if_small(c);
    unsigned reallocations = heap_reallocations;
    uintptr_t address = pymalloc.reallocate(a, b, c, d);
    if (!is_sampled || !address || reallocations != heap_reallocations)
        return address;
    uintptr_t moved = allocate_sampled(a, c);
    if (!moved)
        return address;
    memcpy((void *)moved, (void *)address, c);
    pymalloc.release(a, address, 0, 0);
    return moved;
}

static uintptr_t reallocate(HEAP_WORDS)
{
    return heap_counts_down(c) ? reallocate_due(a, b, c, d) : pymalloc.reallocate(a, b, c, d);
}

/* Its objects are counted in its place, unless an option has had Python replace our functions. */
static void *allocate_arena(void *context, size_t size)
{
    static bool has_asked, are_objects_seen;
    if (!has_asked) {
        struct python_allocator present;
        PyMem_GetAllocator(DOMAIN_OBJECT, &present);
        are_objects_seen = present.allocate == allocate;
        has_asked = true;
    }
    /* From 3.11 on, the smaller chunks that hold frames come this way too. */
    sampler_is_at_work = are_objects_seen && size >= SMALLEST_ARENA;
    void *address = arenas.allocate(context, size);
    sampler_is_at_work = false;
    return address;
}

void heap_python_wrap(void)
{
    /* The last is in a build without the GIL, which must keep its own allocator. */
    if (!PyMem_GetAllocator || !PyMem_SetAllocator || !PyObject_GetArenaAllocator ||
        !PyObject_SetArenaAllocator || _Py_DecRefShared)
        return;
    struct python_allocator raw, other;
    PyMem_GetAllocator(DOMAIN_RAW, &raw);
    PyMem_GetAllocator(DOMAIN_MEM, &other);
    PyMem_GetAllocator(DOMAIN_OBJECT, &pymalloc);
    /* A debug build has a context for each domain, and a build without pymalloc calls malloc(). */
    if (pymalloc.context || other.allocate != pymalloc.allocate ||
        raw.allocate == pymalloc.allocate)
        return;
    struct python_allocator ours = {NULL, allocate, allocate_zeroed, reallocate, pymalloc.release};
    PyMem_SetAllocator(DOMAIN_MEM, &ours);
    PyMem_SetAllocator(DOMAIN_OBJECT, &ours);
    PyObject_GetArenaAllocator(&arenas);
    PyObject_SetArenaAllocator(
        &(struct arena_allocator){arenas.context, allocate_arena, arenas.release});
}
