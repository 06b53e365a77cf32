#include "inprocess/heap_malloc.h"

#include "inprocess/heap_wrapper.h"
#include "inprocess/interpose.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(malloc, ALLOCATE, a, SIMPLE)                                                                 \
    X(free, FREE, 0, SIMPLE)                                                                       \
    X(calloc, ALLOCATE, heap_product(a, b), COMPOUND)                                              \
    X(realloc, REALLOCATE, b, COMPOUND)                                                            \
    X(aligned_alloc, ALLOCATE, b, COMPOUND)                                                        \
    X(memalign, ALLOCATE, b, COMPOUND)                                                             \
    X(posix_memalign, ALLOCATE_THROUGH, c, COMPOUND)                                               \
    X(valloc, ALLOCATE, a, COMPOUND)                                                               \
    X(pvalloc, ALLOCATE, a, COMPOUND)
/* clang-format on */

#define DECLARE(name, shape, size, call)                                                           \
    static heap_function first_##name, *next_##name = first_##name;
FUNCTIONS(DECLARE)

#define LOOK_UP(name, shape, size, call)                                                           \
    next_##name = (heap_function *)dlsym(RTLD_NEXT, #name) ?: next_##name;

/*
 * All at the first call of any, which comes before constructors. A later dlsym() could be within
 * dlerror(), and would free what that is working on.
 */
__attribute__((constructor)) static void look_up_all(void)
{
    /* Before glibc 2.34, dlsym() calls calloc(), and does without if that fails. */
    static __thread volatile bool has_looked;
    if (has_looked)
        return;
    has_looked = true;
    FUNCTIONS(LOOK_UP)
}

#define SIMPLE(name) next_##name
#ifdef __GLIBC__
#define COMPOUND SIMPLE
#define DEFINE_COMPOUND(name)
#else
/* musl builds these on whichever malloc() the program has, which must not count as well. */
#define COMPOUND(name) hidden_##name
#define DEFINE_COMPOUND(name)                                                                      \
    __attribute__((unused)) static uintptr_t hidden_##name(HEAP_WORDS)                             \
    {                                                                                              \
        bool was_at_work = sampler_is_at_work;                                                     \
        sampler_is_at_work = true;                                                                 \
        uintptr_t result = next_##name(a, b, c, d);                                                \
        sampler_is_at_work = was_at_work;                                                          \
        return result;                                                                             \
    }
#endif

#define WRAP(name, shape, size, call)                                                              \
    static uintptr_t first_##name(HEAP_WORDS)                                                      \
    {                                                                                              \
        look_up_all();                                                                             \
        return next_##name == first_##name ? 0 : next_##name(a, b, c, d);                          \
    }                                                                                              \
    DEFINE_COMPOUND(name)                                                                          \
    INTERPOSE(uintptr_t, name, HEAP_WORDS)                                                         \
    {                                                                                              \
        HEAP_##shape(call(name), size);                                                            \
    }

FUNCTIONS(WRAP)

/* Not passed on: libc's calls realloc(), and would count twice, while mimalloc's does not. */
INTERPOSE(uintptr_t, reallocarray, uintptr_t address, size_t count, size_t size)
{
    if (heap_product(count, size) != SIZE_MAX)
        return interposed_realloc(address, count * size, 0, 0);
    errno = ENOMEM;
    return 0;
}

bool heap_malloc_is_in_use(void)
{
    void *(*programs_malloc)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc");
    void (*programs_free)(void *) = (void (*)(void *))dlsym(RTLD_DEFAULT, "free");
    heap_countdown = SIZE_MAX;
    programs_free(programs_malloc(1));
    return heap_countdown != SIZE_MAX;
}
