#include "inprocess/heap_python.h"

#include "inprocess/heap_wrapper.h"
#include "inprocess/sampler_writer.h"

/* pymalloc passes what is larger, and what is empty, to malloc(). */
enum { LARGEST_SMALL = 512, SMALLEST_ARENA = 256 << 10 };
enum { DOMAIN_RAW, DOMAIN_MEM, DOMAIN_OBJECT };

/* PyMemAllocatorEx. Each function takes the context first. */
struct python_allocator {
    void *context;
    heap_function *allocate, *allocate_zeroed, *reallocate, *release;
};

/* PyObjectArenaAllocator. */
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *address, size_t size);
};

static struct python_allocator pymalloc;
static struct arena_allocator arenas;

__attribute__((weak)) void PyMem_GetAllocator(int domain, struct python_allocator *out),
    PyMem_SetAllocator(int domain, struct python_allocator *allocator),
    PyObject_GetArenaAllocator(struct arena_allocator *out),
    PyObject_SetArenaAllocator(struct arena_allocator *allocator), _Py_DecRefShared(void *object);

static bool is_small(size_t size)
{
    return size - 1 < LARGEST_SMALL;
}

static uintptr_t allocate(HEAP_WORDS)
{
    if (__builtin_expect(!is_small(b), false))
        return pymalloc.allocate(a, b, c, d);
    HEAP_ALLOCATE(pymalloc.allocate, b);
}

static uintptr_t allocate_zeroed(HEAP_WORDS)
{
    if (!is_small(heap_product(b, c)))
        return pymalloc.allocate_zeroed(a, b, c, d);
    HEAP_ALLOCATE(pymalloc.allocate_zeroed, b * c);
}

/* A block that came from malloc() stays there, however small it gets, and is not counted twice. */
__attribute__((noinline)) static uintptr_t reallocate_sampled(HEAP_WORDS, bool is_due)
{
    bool is_sampled = is_due && heap_decide(c);
    uint32_t old_block = heap_blocks_take(b);
    unsigned reallocations = heap_reallocations;
    uintptr_t address = pymalloc.reallocate(a, b, c, d);
    if (!address) {
        heap_restore(b, old_block);
        return address;
    }
    heap_note_free(old_block);
    if (is_sampled && reallocations == heap_reallocations)
        heap_note_allocation(address, c);
    return address;
}

static uintptr_t reallocate(HEAP_WORDS)
{
    bool is_due = is_small(c) && heap_counts_down(c);
    return is_due || heap_blocks_may_have(b) ? reallocate_sampled(a, b, c, d, is_due)
                                             : pymalloc.reallocate(a, b, c, d);
}

__attribute__((noinline)) static uintptr_t release_sampled(HEAP_WORDS)
{
    heap_note_free(heap_blocks_take(b));
    return pymalloc.release(a, b, c, d);
}

static uintptr_t release(HEAP_WORDS)
{
    return __builtin_expect(heap_blocks_may_have(b), false) ? release_sampled(a, b, c, d)
                                                            : pymalloc.release(a, b, c, d);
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
    struct python_allocator ours = {NULL, allocate, allocate_zeroed, reallocate, release};
    PyMem_SetAllocator(DOMAIN_MEM, &ours);
    PyMem_SetAllocator(DOMAIN_OBJECT, &ours);
    PyObject_GetArenaAllocator(&arenas);
    PyObject_SetArenaAllocator(
        &(struct arena_allocator){arenas.context, allocate_arena, arenas.release});
}
