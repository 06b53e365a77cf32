/*
 * Generated code in which main calls `outer`, and that `inner`, which spends equal times before,
 * within and after its frame. With "tables" the jitdump has the lines of `inner`, and an unwind
 * table for `outer`, which on x86-64 then keeps no frame pointer. With "late" it writes its map
 * only when its input ends.
 *   jit_frames map|dump|tables|late [buffered]
 */
#include "recorder.h"
#include "spin.h"

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, LOAD = 0, DEBUG_INFO = 2, UNWINDING_INFO = 4 };

#ifdef __x86_64__
#define MACHINE 62
#define LOOP "mov %rdi,%rax; 1: dec %rax; jnz 1b;"
#define INNER LOOP "push %rbp;" LOOP "mov %rsp,%rbp; second_line:" LOOP "pop %rbp;" LOOP "ret;"
#define FRAMED "push %rbp; mov %rsp,%rbp; call *%rsi; pop %rbp; ret;"
#define TABLED "sub $24,%rsp; call *%rsi; add $24,%rsp; ret;"
#define COMMON_RULES "1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1"
#define RULES "0x44, 0x0e, 32, 0x46, 0x0e, 8"
#elif defined(__i386__)
#define MACHINE 3
#define LOOP "mov %ecx,%eax; 1: dec %eax; jnz 1b;"
/* It also calls a piece of itself that is all prologue and epilogue. */
#define INNER                                                                                      \
    LOOP "push %ebp;" LOOP "mov %esp,%ebp; second_line:" LOOP                                      \
         "mov %ecx,%eax; 2: call 3f; dec %eax; jnz 2b; pop %ebp;" LOOP                             \
         "ret; 3: push %ebp; mov %esp,%ebp; pop %ebp; ret;"
#define FRAMED "push %ebp; mov %esp,%ebp; mov 8(%ebp),%ecx; call *12(%ebp); pop %ebp; ret;"
#define TABLED ""
#define COMMON_RULES "0"
#define RULES "0"
#else
#define MACHINE 183
#define LOOP "mov x9,x0; 1: subs x9,x9,#1; b.ne 1b;"
#define INNER                                                                                      \
    LOOP "stp x29,x30,[sp,#-16]!;" LOOP "mov x29,sp; second_line:" LOOP                            \
         "ldp x29,x30,[sp],#16;" LOOP "ret;"
#define FRAMED "stp x29,x30,[sp,#-16]!; mov x29,sp; blr x1; ldp x29,x30,[sp],#16; ret;"
#define TABLED "stp x29,x30,[sp,#-32]!; mov x29,sp; blr x1; ldp x29,x30,[sp],#32; ret;"
#define COMMON_RULES "1, 0x78, 30, 1, 0x1b, 0x0c, 31, 0"
#define RULES "0x44, 0x0e, 32, 0x9d, 4, 0x9e, 3, 0x4c, 0x0e, 0, 0xdd, 0xde"
#endif

__asm__(".pushsection .rodata; .balign 8; inner:" INNER "framed:" FRAMED "framed_end: .balign 8;"
        "tabled:" TABLED "tabled_end: .balign 8;"
        "table: .long 2f-1f; 1: .long 0; .byte 1; .asciz \"zR\"; .byte " COMMON_RULES "; .balign 4;"
        "2: .long 4f-3f; 3: .long .-table, tabled-., tabled_end-tabled;"
        ".byte 0, " RULES "; .balign 4; 4: .long 0; table_end: .popsection");

__attribute__((visibility("hidden"))) extern const char inner[], second_line[], framed[],
    framed_end[], tabled[], tabled_end[], table[], table_end[];
static char *memory;
static FILE *file;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void put(uint64_t word)
{
    fwrite(&word, sizeof word, 1, file);
}

static void begin_record(uint64_t type, uint64_t size)
{
    put((16 + size) << 32 | type);
    put(now_ns());
}

static uint64_t placed(const char *code)
{
    return (uintptr_t)memory + (code - inner);
}

static void describe(bool is_dump, const char *name, const char *start, const char *end)
{
    size_t size = end - start;
    if (!is_dump) {
        fprintf(file, "%lx %zx %s\n", (unsigned long)placed(start), size, name);
        return;
    }
    begin_record(LOAD, 40 + strlen(name) + 1 + size);
    uint64_t load[] = {getpid(), placed(start), placed(start), size, start - inner};
    fwrite(load, sizeof load, 1, file);
    fwrite(name, strlen(name) + 1, 1, file);
    fwrite(start, size, 1, file);
}

static void describe_lines(void)
{
    begin_record(DEBUG_INFO, 16 + 2 * (16 + sizeof "toy.js"));
    put(placed(inner));
    put(2);
    for (int i = 0; i < 2; i++) {
        put(placed(i ? second_line : inner));
        put(10 + i);
        fwrite("toy.js", sizeof "toy.js", 1, file);
    }
}

static void describe_table(void)
{
    begin_record(UNWINDING_INFO, 24 + (table_end - table));
    put(table_end - table);
    put(0);
    put(0);
    fwrite(table, table_end - table, 1, file);
}

static void write_file(bool is_dump, bool has_tables)
{
    char path[64];
    snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    file = fopen(path, "w+");
    if (is_dump) {
        uint64_t header[] = {0x14a695444, (uint64_t)MACHINE << 32 | 40, 0, now_ns(), 0};
        fwrite(header, sizeof header, 1, file);
        (void)mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
    }
    if (has_tables)
        describe_lines();
    describe(is_dump, "inner", inner, framed);
    if (has_tables)
        describe_table();
    describe(is_dump, "outer", has_tables ? tabled : framed, has_tables ? tabled_end : framed_end);
}

int main(int count, char **words)
{
    bool has_tables = strcmp(words[1], "tables") == 0, is_late = strcmp(words[1], "late") == 0;
    memory =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, inner, table - inner);
    __builtin___clear_cache(memory, memory + PAGE);
    if (!is_late)
        write_file(has_tables || strcmp(words[1], "dump") == 0, has_tables);
    printf("%d\n", getpid());
    fflush(count > 2 ? stdout : NULL);
    void (*outer)(long, void *) = (void *)(uintptr_t)placed(has_tables ? tabled : framed);
    double end = thread_seconds() + 0.1;
    while (is_late ? !poll(&(struct pollfd){.events = POLLIN}, 1, 0) : thread_seconds() < end)
        outer(200000, memory);
    if (is_late)
        write_file(false, false);
    else if (strcmp(words[1], "map") == 0)
        wait_for_recorder();
    return 0;
}
