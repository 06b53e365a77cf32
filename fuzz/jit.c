/* Symbols that come without a binary: perf maps, jitdumps and kallsyms. */
#include "fuzz.h"

#include "binary/kallsyms.h"
#include "dwarf/cfi.h"
#include "runtime/jitdump.h"
#include "unwind/arch/frame_state.h"

enum { MAX_LOOKUPS = 32 };

typedef size_t add_function(struct jit_table *table, struct span bytes);

static size_t add_map(struct jit_table *table, struct span bytes)
{
    return jit_table_add_map(table, bytes, 10, 20);
}

/* What jit_table_find() promises, without its index. */
static const struct jit_symbol *find_slowly(const struct jit_table *table, uint64_t address,
                                            uint64_t time_ns)
{
    const struct jit_symbol *found = NULL;
    vector_each (symbol, &table->symbols)
        if (address - symbol->start < symbol->size && (!found || symbol->time_ns <= time_ns))
            found = symbol;
    return found;
}

static void check_table(add_function *add, struct span input)
{
    SCOPED(jit_table) struct jit_table whole = {0}, grown = {0};
    size_t used = add(&whole, input), early = add(&grown, span_slice(input, 0, input.size / 2));
    REQUIRE(used <= input.size && early + add(&grown, span_from(input, early)) == used);
    REQUIRE(whole.symbols.count == grown.symbols.count);
    if (whole.symbols.count)
        fuzz_count_accepted();
    for (size_t i = 0; i < MIN(whole.symbols.count, MAX_LOOKUPS); i++) {
        const struct jit_symbol *symbol = &whole.symbols.items[i];
        REQUIRE(strcmp(symbol->name, grown.symbols.items[i].name) == 0);
        uint64_t address = symbol->start + (i % 3 ? symbol->size - i % 2 : 0);
        uint64_t time_ns = symbol->time_ns - i % 2;
        REQUIRE(jit_table_find(&whole, address, time_ns, UINT64_MAX) ==
                find_slowly(&whole, address, time_ns));
    }
}

static void check_eh_frame(struct section eh_frame, uint64_t address)
{
    struct cfi_table table;
    struct cfi_row row;
    cfi_table_init_section(&table, eh_frame, 8);
    REQUIRE(cfi_find_row(&table, address, &row) != CFI_FOUND || row.function <= address);
    cfi_table_deinit(&table);
}

/* The code, lines and tables that come with a jitdump's symbols. */
static void check_parts(struct span input)
{
    SCOPED(jit_table) struct jit_table dump = {0};
    jit_table_add_dump(&dump, input);
    for (size_t i = 0; i < MIN(dump.symbols.count, MAX_LOOKUPS); i++) {
        const struct jit_symbol *symbol = &dump.symbols.items[i];
        const struct jit_parts *parts = &dump.parts.items[i];
        struct stack_copy code = {.start = symbol->start,
                                  .bytes = span_slice(input, parts->code, symbol->size)};
        REQUIRE(!parts->code || code.bytes.size == symbol->size);
        struct x86_frame frame = x86_64_frame_state(&code, code.start + i);
        REQUIRE(frame.return_offset >= 0);
        aarch64_frame_state(&code, code.start);
        free(jitdump_position(span_from(input, parts->lines + JIT_RECORD_HEADER_SIZE), symbol, i,
                              dump.is_from_v8));
        check_eh_frame(
            jitdump_eh_frame(span_from(input, parts->frames + JIT_RECORD_HEADER_SIZE), symbol),
            symbol->start + i);
    }
}

static void check_kallsyms(struct span input)
{
    SCOPED(kallsyms) struct kallsyms table = {0};
    kallsyms_init_text(&table, input);
    for (size_t i = 0; i < MIN(table.symbols.sorted.count, MAX_LOOKUPS); i++) {
        uint64_t address = table.symbols.sorted.items[i].address + i;
        const struct symbol *found = kallsyms_find(&table, address);
        REQUIRE(!found ||
                (found->address <= address && strlen(kallsyms_module(found)) < input.size));
    }
}

static void run(struct span input)
{
    check_table(add_map, input);
    check_table(jit_table_add_dump, input);
    check_parts(input);
    check_kallsyms(input);
}

FUZZ_TARGET("jit", run);
