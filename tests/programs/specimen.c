/* Little code, but of many shapes, and for any CPU: the fuzz targets' seeds are made of it. */
#define FRAME __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

void _exit(int status) __attribute__((weak));
void _start(void);

static volatile unsigned sink;

INLINED void innermost(unsigned i)
{
    if (__builtin_expect(sink == 0x12345 && i == 1, 0))
        _exit(1);
    sink = sink * 31 + i;
}

INLINED void middle(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        innermost(i);
}

FRAME unsigned leaf(unsigned rounds) __asm__("_ZN5space4leafIiEEjT_");
FRAME unsigned leaf(unsigned rounds)
{
    middle(rounds);
    return sink;
}

FRAME static unsigned of_any_size(unsigned size) __asm__("_RNvCs1_5crate11of_any_size");
FRAME static unsigned of_any_size(unsigned size)
{
    volatile char *bytes = __builtin_alloca(size + 1);
    volatile char aligned[8] __attribute__((aligned(64)));
    aligned[0] = bytes[size] = leaf(10000000);
    return aligned[0] + bytes[size];
}

FRAME static unsigned recursive(unsigned depth)
{
    if (sink == 0x54321 && depth == 7)
        return 0;
    unsigned before = sink, below = depth ? recursive(depth - 1) : of_any_size(sink % 64);
    sink = before ^ below;
    return below;
}

void _start(void)
{
    sink = recursive(3 + sink);
    _exit(0);
}

#ifdef GO_TABLE
/* As Go 1.20 lays it out, for two functions that stand for all the code above. */
#define TEXT "_ZN5space4leafIiEEjT_"
__asm__(".pushsection .gopclntab, \"a\"\n"
        "0: .long 0xfffffff1\n .byte 0, 0, 1, 8\n"
        ".quad 2, 1, 0, 1f - 0b, 5f - 0b, 6f - 0b, 2f - 0b, 3f - 0b\n"
        "1: .asciz \"main.main\", \"main.mix\", \"runtime.systemstack\"\n"
        "5: .long 0\n"
        "6: .asciz \"main.go\"\n"
        /* Frame sizes at 1, files at 8, lines at 12, and inlined calls at 17. */
        "2: .byte 0, 2, 8, 48, 120, 47, 100, 0, 2, 200, 1, 0, 20, 90, 3, 110, 0, 0, 20, 2, 90, 0\n"
        "3: .long 0, 24, 200, 96, 400, 0\n"
        ".long 0, 0, 0, 0, 1, 8, 12, 3, 0, 7, 0x04000000, 0, 0, 17, -1, -1, -1, 0\n"
        ".long 200, 19, 0, 0, 1, 8, 12, 0, 0, 7, 0x0600\n"
        "4: .long 0, 10, 4, 3\n"
        ".popsection\n"
        ".pushsection .noptrdata, \"aw\"\n .balign 8\n"
        ".quad 0b, 1b, 39, 39, 5b, 1, 1, 6b, 8, 8, 2b, 22, 22, 3b, 140, 140, 3b, 3, 3, 0\n"
        ".quad " TEXT ", " TEXT " + 400, " TEXT "\n"
        ".fill 17, 8, 0\n .quad 4b\n"
        ".popsection");
#endif
