// Each form of `new`, and with -DALLOCATE and -DRELEASE an allocator's own functions.
#include <cstddef>
#include <cstdio>
#include <new>

extern "C" {
void *mallocx(size_t, int) __attribute__((weak));
#ifdef ALLOCATE
void *ALLOCATE(size_t, int);
void RELEASE(void *, int);
#endif
}

struct Plain {
    char bytes[1000];
};

struct alignas(256) Aligned {
    char bytes[2048];
};

// It allocates three times, and frees twice.
#define SITE(name, type, make, drop)                                                               \
    extern "C" __attribute__((noipa)) void name()                                                  \
    {                                                                                              \
        for (int i = 0; i < 3; i++) {                                                              \
            type *volatile block = make;                                                           \
            if (i)                                                                                 \
                drop;                                                                              \
        }                                                                                          \
    }

SITE(plain, Plain, new Plain, delete block)
SITE(array, char, new char[3000], delete[] block)
SITE(aligned, Aligned, new Aligned, delete block)
SITE(nothrow, char, new (std::nothrow) char[4000], delete[] block)
#ifdef ALLOCATE
SITE(own, void, ALLOCATE(5000, 0), RELEASE(block, 0))
#endif

int main(int count, char **)
{
    try {
        if (count > 1)
            std::printf("%p\n", ::operator new(size_t(-1) / 4));
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    plain();
    array();
    aligned();
    nothrow();
#ifdef ALLOCATE
    own();
#endif
    std::puts(mallocx ? "has mallocx" : "lacks mallocx");
}
