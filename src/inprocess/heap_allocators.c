#include "inprocess/heap_allocators.h"

#include "inprocess/heap_rebind.h"
#include "inprocess/heap_wrapper.h"

#include <dlfcn.h>
#include <errno.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof *(array))

/* How a size_t is mangled. */
#if __SIZEOF_SIZE_T__ == 8
#define SIZE "m"
#else
#define SIZE "j"
#endif
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

/* clang-format off */
#define NAMED(X, name, shape, size) X(name, #name, shape, size)

#define OPERATORS(X, id, new, delete)                                                              \
    X(id##_new, new SIZE, ALLOCATE, a)                                                             \
    X(id##_new_aligned, new SIZE ALIGNED, ALLOCATE, a)                                             \
    X(id##_new_nothrow, new SIZE NOTHROW, ALLOCATE, a)                                             \
    X(id##_new_aligned_nothrow, new SIZE ALIGNED NOTHROW, ALLOCATE, a)                             \
    X(id##_delete, delete, FREE, 0)                                                                \
    X(id##_delete_aligned, delete ALIGNED, FREE, 0)                                                \
    X(id##_delete_nothrow, delete NOTHROW, FREE, 0)                                                \
    X(id##_delete_aligned_nothrow, delete ALIGNED NOTHROW, FREE, 0)                                \
    X(id##_delete_sized, delete SIZE, FREE, 0)                                                     \
    X(id##_delete_sized_aligned, delete SIZE ALIGNED, FREE, 0)

#define TCMALLOC_OPERATORS(X, new, delete)                                                         \
    NAMED(X, new, ALLOCATE, a)              NAMED(X, new##_aligned, ALLOCATE, a)                   \
    NAMED(X, new##_nothrow, ALLOCATE, a)    NAMED(X, new##_aligned_nothrow, ALLOCATE, a)           \
    NAMED(X, delete, FREE, 0)               NAMED(X, delete##_aligned, FREE, 0)                    \
    NAMED(X, delete##_nothrow, FREE, 0)     NAMED(X, delete##_aligned_nothrow, FREE, 0)            \
    NAMED(X, delete##_sized, FREE, 0)       NAMED(X, delete##_sized_aligned, FREE, 0)

#define WITH_ALIGNED(X, name, shape, size)                                                         \
    NAMED(X, name, shape, size)                                                                    \
    NAMED(X, name##_aligned, shape, size)   NAMED(X, name##_aligned_at, shape, size)

/* Those of C23 come first: newer versions of libc have them too. */
#define FUNCTIONS(X)                                                                               \
    NAMED(X, free_sized, FREE, 0)           NAMED(X, free_aligned_sized, FREE, 0)                  \
    NAMED(X, cfree, FREE, 0)                                                                       \
    OPERATORS(X, one, "_Znw", "_ZdlPv")     OPERATORS(X, array, "_Zna", "_ZdaPv")                  \
                                                                                                   \
    NAMED(X, mallocx, ALLOCATE, a)          NAMED(X, rallocx, REALLOCATE, b)                       \
    NAMED(X, dallocx, FREE, 0)              NAMED(X, sdallocx, FREE, 0)                            \
    NAMED(X, xallocx, RESIZE, b)                                                                   \
                                                                                                   \
    TCMALLOC_OPERATORS(X, tc_new, tc_delete)                                                       \
    TCMALLOC_OPERATORS(X, tc_newarray, tc_deletearray)                                             \
    NAMED(X, tc_malloc, ALLOCATE, a)        NAMED(X, tc_malloc_skip_new_handler, ALLOCATE, a)      \
    NAMED(X, tc_valloc, ALLOCATE, a)        NAMED(X, tc_calloc, ALLOCATE, heap_product(a, b))      \
    NAMED(X, tc_pvalloc, ALLOCATE, a)       NAMED(X, tc_posix_memalign, ALLOCATE_THROUGH, c)       \
    NAMED(X, tc_memalign, ALLOCATE, b)      NAMED(X, tc_realloc, REALLOCATE, b)                    \
    NAMED(X, tc_free, FREE, 0)              NAMED(X, tc_free_sized, FREE, 0)                       \
    NAMED(X, tc_cfree, FREE, 0)                                                                    \
                                                                                                   \
    WITH_ALIGNED(X, mi_malloc, ALLOCATE, a)                                                        \
    WITH_ALIGNED(X, mi_zalloc, ALLOCATE, a)                                                        \
    WITH_ALIGNED(X, mi_calloc, ALLOCATE, heap_product(a, b))                                       \
    WITH_ALIGNED(X, mi_realloc, REALLOCATE, b)                                                     \
    WITH_ALIGNED(X, mi_rezalloc, REALLOCATE, b)                                                    \
    NAMED(X, mi_malloc_small, ALLOCATE, a)  NAMED(X, mi_mallocn, ALLOCATE, heap_product(a, b))     \
    NAMED(X, mi_zalloc_small, ALLOCATE, a)  NAMED(X, mi_new_n, ALLOCATE, heap_product(a, b))       \
    NAMED(X, mi_new, ALLOCATE, a)           NAMED(X, mi_new_aligned, ALLOCATE, a)                  \
    NAMED(X, mi_new_nothrow, ALLOCATE, a)   NAMED(X, mi_new_aligned_nothrow, ALLOCATE, a)          \
    NAMED(X, mi_valloc, ALLOCATE, a)        NAMED(X, mi_pvalloc, ALLOCATE, a)                      \
    NAMED(X, mi_memalign, ALLOCATE, b)      NAMED(X, mi_posix_memalign, ALLOCATE_THROUGH, c)       \
    NAMED(X, mi_aligned_alloc, ALLOCATE, b) NAMED(X, mi_reallocn, REALLOCATE, heap_product(b, c))  \
    NAMED(X, mi_new_realloc, REALLOCATE, b) NAMED(X, mi_recalloc, REALLOCATE, heap_product(b, c))  \
    NAMED(X, mi_reallocf, REALLOCATE, b)    NAMED(X, reallocf, REALLOCATE, b)                      \
    NAMED(X, mi_reallocarray, REALLOCATE, heap_product(b, c))                                      \
    NAMED(X, mi_new_reallocn, REALLOCATE, heap_product(b, c))                                      \
    NAMED(X, mi_free, FREE, 0)              NAMED(X, mi_cfree, FREE, 0)                            \
    NAMED(X, mi_free_size, FREE, 0)         NAMED(X, mi_free_aligned, FREE, 0)                     \
    NAMED(X, mi_free_size_aligned, FREE, 0)
/* clang-format on */

enum { FUNCTIONS_OF_LIBC = 2 };

/* xallocx() resizes in place, and returns the size that it has reached. */
static uintptr_t resize_in_place(HEAP_WORDS, heap_function *next)
{
    size_t size = next(a, b, c, d);
    if (size < b)
        return size;
    heap_note_free(heap_blocks_take(a));
    if (heap_counts_down(size) && heap_decide(size))
        heap_note_allocation(a, size);
    return size;
}

#define HEAP_RESIZE(next, unused) return resize_in_place(a, b, c, d, next)

#define INDEX(id, name, shape, size) INDEX_##id,
enum { FUNCTIONS(INDEX) FUNCTION_COUNT };

static struct rebinding rebindings[FUNCTION_COUNT];
static void *allocator; /* an address in it; NULL while there is nothing to rebind */

#define WRAPPER(id, name, shape, size)                                                             \
    static uintptr_t wrapped_##id(HEAP_WORDS)                                                      \
    {                                                                                              \
        HEAP_##shape((heap_function *)rebindings[INDEX_##id].from, size);                          \
    }
FUNCTIONS(WRAPPER)

#define ROW(id, text, shape, size) {.name = (text), .to = (void *)wrapped_##id},
static struct rebinding rebindings[FUNCTION_COUNT] = {FUNCTIONS(ROW)};

/* What the allocator itself gets through these has been counted already. */
static struct rebinding bypasses[] = {{"malloc"},   {"calloc"},         {"aligned_alloc"},
                                      {"memalign"}, {"posix_memalign"}, {"mmap"},
                                      {"mmap64"},   {"mremap"},         {"munmap"}};

static void *object_of(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

void heap_allocators_find(void)
{
    void *next_malloc = dlsym(RTLD_NEXT, "malloc"), *object = object_of(next_malloc);
    bool is_libc = object == object_of(dlsym(RTLD_NEXT, "fflush"));
    for (size_t i = 0; i < (is_libc ? FUNCTIONS_OF_LIBC : FUNCTION_COUNT); i++) {
        void *found = dlsym(RTLD_DEFAULT, rebindings[i].name);
        if (object_of(found) == object) {
            rebindings[i].from = found;
            allocator = next_malloc;
        }
    }
    for (size_t i = 0; allocator && !is_libc && i < ARRAY_COUNT(bypasses); i++) {
        bypasses[i].from = dlsym(RTLD_DEFAULT, bypasses[i].name);
        bypasses[i].to = dlsym(RTLD_NEXT, bypasses[i].name);
    }
    dlerror(); /* The program must not find our failures. */
}

/* New objects come last. After an unloading there is no telling which they are. */
static int rebind_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    static unsigned long long unloads_seen;
    static size_t done;
    size_t *index = context;
    if (object->dlpi_subs != unloads_seen)
        done = 0;
    unloads_seen = object->dlpi_subs;
    if (++*index <= done)
        return 0;
    done = *index;
    if (heap_object_holds(object, allocator))
        heap_rebind(object, bypasses, ARRAY_COUNT(bypasses));
    else
        heap_rebind(object, rebindings, FUNCTION_COUNT);
    return 0;
}

void heap_allocators_follow_loader(void)
{
    int saved_errno = errno;
    if (allocator)
        dl_iterate_phdr(rebind_object, &(size_t){0});
    errno = saved_errno;
}
