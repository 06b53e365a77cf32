#include "inprocess/heap_malloc.h"

#include "inprocess/heap_wrapper.h"
#include "inprocess/interpose.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>

/* Before glibc 2.34, dlsym() calls calloc(), and does without if that fails. */
static __thread __attribute__((tls_model("initial-exec"))) volatile bool is_looking_up;

static heap_function *look_up(const char *name)
{
    if (is_looking_up)
        return NULL;
    is_looking_up = true;
    heap_function *found = (heap_function *)dlsym(RTLD_NEXT, name);
    is_looking_up = false;
    return found;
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

/* Calls come before any constructor, so the first one finds the next function. */
#define WRAP(name, shape, size, call)                                                              \
    static heap_function first_##name, *next_##name = first_##name;                                \
    static uintptr_t first_##name(HEAP_WORDS)                                                      \
    {                                                                                              \
        heap_function *found = look_up(#name);                                                     \
        return found ? (next_##name = found)(a, b, c, d) : 0;                                      \
    }                                                                                              \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        next_##name = look_up(#name) ?: next_##name;                                               \
    }                                                                                              \
    DEFINE_COMPOUND(name)                                                                          \
    INTERPOSE(uintptr_t, name, HEAP_WORDS)                                                         \
    {                                                                                              \
        HEAP_##shape(call(name), size);                                                            \
    }

WRAP(malloc, ALLOCATE, a, SIMPLE)
WRAP(calloc, ALLOCATE, heap_product(a, b), COMPOUND)
WRAP(aligned_alloc, ALLOCATE, b, COMPOUND)
WRAP(memalign, ALLOCATE, b, COMPOUND)
WRAP(valloc, ALLOCATE, a, COMPOUND)
WRAP(pvalloc, ALLOCATE, a, COMPOUND)
WRAP(posix_memalign, ALLOCATE_THROUGH, c, COMPOUND)
WRAP(realloc, REALLOCATE, b, COMPOUND)
WRAP(free, FREE, 0, SIMPLE)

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
