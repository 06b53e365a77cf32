/* x86-64: its registers, and what its instructions prove where there are no unwind tables. */
#include "base/text.h"
#include "unwind/arch/moves.h"
#include "unwind/arch/x86_64_decoder.h"
#include "unwind/arch/x86_64_derive.h"
#include "unwind/arch/x86_64_generated.h"
#include "unwind/other_stack.h"
#include "unwind/tables.h"
#include "unwind/walk.h"

#include <dwarf.h>

enum { PLT_ENTRY_SIZE = 16, ENTRY_CODE_SIZE = 96, LONGEST_SCAN = 16384, PROLOGUE_SIZE = 24 };
enum { EPILOGUE_SIZE = 12, LARGEST_HASH_FRAME = 4096 };

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define STARTS_WITH(code, literal) span_starts_with(code, literal, sizeof(literal) - 1)
#define FIND(code, literal)                                                                        \
    ((code).size                                                                                   \
         ? (const uint8_t *)memmem((code).bytes, (code).size, literal, sizeof(literal) - 1)        \
         : NULL)

static struct span code_between(const struct image *image, uint64_t start, uint64_t end)
{
    struct span code = image_bytes_at(image, start);
    return span_slice(code, 0, MIN(code.size, end - start));
}

/* The target of a direct call that ends at @p address, or 0. */
static uint64_t direct_call_target(const struct image *image, uint64_t address)
{
    struct cursor call = cursor_over(image_bytes_at(image, address - 5));
    if (cursor_u8(&call) != 0xe8)
        return 0;
    uint64_t target = address + (int32_t)cursor_u32(&call);
    return image_code_segment(image, target) ? target : 0;
}

/* The length of the indirect call at the start of @p code, or 0. */
static size_t indirect_call_length(struct span code)
{
    if (code.size < 2 || code.bytes[0] != 0xff || (code.bytes[1] >> 3 & 7) != 2)
        return 0;
    unsigned mode = code.bytes[1] >> 6, base = code.bytes[1] & 7;
    if (mode == 3)
        return 2;
    bool has_index = base == 4;
    if (has_index)
        base = code.size > 2 ? code.bytes[2] & 7 : 0;
    return 2 + has_index + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static bool follows_call(const struct image *image, uint64_t address)
{
    for (size_t length = 2; length <= 7; length++)
        if (indirect_call_length(image_bytes_at(image, address - length)) == length)
            return true;
    return direct_call_target(image, address);
}

/* glibc's __start_context: mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi */
static bool ends_coroutine(const struct image *image, uint64_t address)
{
    struct span code = image_bytes_at(image, address);
    if (STARTS_WITH(code, ENDBR64))
        code = span_from(code, 4);
    return STARTS_WITH(code, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff");
}

static void describe_frame(int32_t frame_size, struct cfi_row *row)
{
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = RSP, .offset = frame_size + 8},
                            .return_register = RIP};
    row->registers[RIP] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -8};
}

/* The kernel's ucontext is at the stack pointer, with the registers 40 bytes into it. */
static void describe_signal_frame(struct cfi_row *row)
{
#define AT_SP(offset)                                                                              \
    {                                                                                              \
        DW_OP_breg7, (offset) % 128 | 0x80, (offset) / 128                                         \
    }
    static const uint8_t slots[RIP + 1][3] = {
        AT_SP(144), AT_SP(136), AT_SP(152), AT_SP(128), AT_SP(112), AT_SP(104),
        AT_SP(120), AT_SP(160), AT_SP(40),  AT_SP(48),  AT_SP(56),  AT_SP(64),
        AT_SP(72),  AT_SP(80),  AT_SP(88),  AT_SP(96),  AT_SP(168)};
    describe_frame(0, row);
    row->is_signal_frame = true;
    for (size_t number = 0; number <= RIP; number++)
        row->registers[number] =
            (struct cfi_rule){.how = CFI_AT_EXPRESSION, .offset = 3, .expression = slots[number]};
}

/*
 * How many words lld's stubs have pushed under -z retpolineplt. They call a thunk, which overwrites
 * its return address. Lazy ones take 32 bytes, after a header of 48 that ends with the thunk.
 */
static int retpoline_words(struct span plt, uint64_t offset)
{
    enum { LAZY_SIZE = 32, LAZY_HEADER_SIZE = 48, AFTER_PUSH = 22 };
    if (STARTS_WITH(plt, "\xff\x35") && offset < LAZY_HEADER_SIZE)
        return offset >= LAZY_SIZE ? 0 : 1 + (offset >= 6);
    if (STARTS_WITH(plt, "\xff\x35"))
        return (offset - LAZY_HEADER_SIZE) % LAZY_SIZE >= AFTER_PUSH;
    return STARTS_WITH(span_from(plt, 7), "\xe8") && offset % LAZY_SIZE >= AFTER_PUSH;
}

static bool is_retpoline_plt(struct span plt)
{
    return STARTS_WITH(plt, "\x4c\x8b\x1d") || STARTS_WITH(span_from(plt, 6), "\x4c\x8b\x1d") ||
           STARTS_WITH(plt, "\xe8");
}

/* lld, mold and static links give their stubs no tables. */
static bool describe_plt(struct image *image, uint64_t address, bool is_call, struct cfi_row *row)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        struct section plt = image_section(image, names[i]);
        uint64_t offset = address - plt.address, within = offset % PLT_ENTRY_SIZE;
        if (offset >= plt.bytes.size)
            continue;
        struct span entry = span_from(plt.bytes, offset - within);
        int words = 0;
        bool is_retpoline = is_retpoline_plt(plt.bytes);
        if (is_retpoline ? STARTS_WITH(span_from(plt.bytes, offset), "\xc3") && !is_call : is_call)
            return false;
        if (is_retpoline)
            words = retpoline_words(plt.bytes, offset);
        else if (STARTS_WITH(plt.bytes, ENDBR64 "\x41\x53")) /* mold's header pushes both words. */
            words = offset >= 32 ? 0 : (offset >= 6) + (offset >= 12);
        else if (STARTS_WITH(entry, "\xff\x35")) /* The header, entered with an index pushed. */
            words = 1 + (within >= 6);
        else if (STARTS_WITH(entry, ENDBR64 "\x68"))
            words = within >= 9;
        else if (STARTS_WITH(span_from(entry, 6), "\x68"))
            words = within >= 11;
        describe_frame(8 * words, row);
        return true;
    }
    return false;
}

/* The entry code of ld.so and of musl, and musl's clone, which exits after its call. */
static bool is_outermost(struct binary *binary, uint64_t address, bool is_call)
{
    const struct image *image = binary->image;
    if (is_call &&
        STARTS_WITH(image_bytes_at(image, address + 1), "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"))
        return true;
    if (!image->entry || address - image->entry >= ENTRY_CODE_SIZE)
        return false;
    struct span entry = image_bytes_at(image, image->entry);
    uint64_t offset = address - image->entry;
    /* glibc's ld.so: mov %rsp,%rdi; call _dl_start; and on to the jump into the program. */
    if (STARTS_WITH(entry, "\x48\x89\xe7\xe8")) {
        struct span done = span_slice(entry, 0, offset);
        return !FIND(done, "\x41\xff\xe4");
    }
    /* The ABI has the entry code clear the frame pointer. It ends with its first call. */
    if (STARTS_WITH(entry, ENDBR64))
        entry = span_from(entry, 4);
    if (!STARTS_WITH(entry, "\x31\xed") && !STARTS_WITH(entry, "\x48\x31\xed"))
        return false;
    for (uint64_t end = image->entry + 5; end <= address; end++)
        if (direct_call_target(image, end))
            return false;
    return true;
}

static bool describe(struct binary *binary, uint64_t address, bool is_call, struct cfi_row *row)
{
    static const char sigreturn[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
    struct image *image = binary->image;
    /* A sample in the kernel can stand after the system call. */
    for (uint64_t back = 0; back <= (is_call ? 0 : 9); back += back ? 2 : 7) {
        if (STARTS_WITH(image_bytes_at(image, address + is_call - back), sigreturn)) {
            describe_signal_frame(row);
            return true;
        }
    }
    if (is_outermost(binary, address, is_call)) {
        describe_frame(0, row);
        row->registers[RIP].how = CFI_UNDEFINED;
        return true;
    }
    return describe_plt(image, address, is_call, row);
}

/* Where in @p code rbp was last made the frame pointer: at its push. Otherwise NULL. */
static const uint8_t *find_frame_setup(struct span code)
{
    for (size_t end = code.size; end >= 4; end--) {
        struct span move = span_from(code, end - 3);
        if (!STARTS_WITH(move, "\x48\x89\xe5") && !STARTS_WITH(move, "\x48\x8b\xec"))
            continue;
        size_t before = MIN(end - 3, PROLOGUE_SIZE);
        const uint8_t *push = memrchr(move.bytes - before, 0x55, before);
        if (push)
            return push;
    }
    return NULL;
}

/** What stands before an address that may be a return address. */
struct caller {
    bool is_code, is_proven; /* proven: a call instruction, or a signal's return */
    const struct image *image;
    uint64_t target; /* of a direct call */
};

static struct caller examine_caller(const struct walk *walk, uint64_t pc)
{
    const struct mapping *mapping = maps_find(walk->input->maps, pc - 1);
    struct caller caller = {.is_code = mapping,
                            .image = mapping ? binary_image(mapping->binary) : NULL};
    if (caller.image) {
        uint64_t address = pc + mapping->bias;
        caller.target = direct_call_target(caller.image, address);
        caller.is_proven =
            follows_call(caller.image, address) ||
            STARTS_WITH(image_bytes_at(caller.image, address), "\x48\xc7\xc0\x0f\0\0\0");
        caller.is_code = caller.is_proven || binary_go_table(mapping->binary)->function_count;
    }
    return caller;
}

/* Where the return address is if the code has pushed nothing, or only rbp, and has not changed it.
 */
static uint64_t frameless_return_slot(const struct walk *walk)
{
    uint64_t sp = walk->registers.values[RSP], top, rbp;
    bool has_pushed_rbp =
        walk_read(walk, sp, &top) && registers_get(&walk->registers, RBP, &rbp) && top == rbp;
    return sp + 8 * has_pushed_rbp;
}

static bool step_frameless(struct walk *walk)
{
    uint64_t slot = frameless_return_slot(walk), pc;
    if (!walk_read(walk, slot, &pc) || !examine_caller(walk, pc).is_code)
        return false;
    walk_return(walk, pc, slot + 8);
    return true;
}

/* Whether the code that a function has run so far shows that its return address is buried. */
static bool has_moved_sp(struct span done)
{
    struct span first = STARTS_WITH(done, ENDBR64) ? span_from(done, 4) : done;
    bool is_extended = STARTS_WITH(first, "\x41");
    bool starts_with_push = first.size > is_extended && (first.bytes[is_extended] & 0xf8) == 0x50;
    return (starts_with_push && first.bytes[0] != 0x55) || FIND(done, "\x48\x83\xec") ||
           FIND(done, "\x48\x81\xec");
}

/* Whose frame rbp points to. Following another function's frame would skip that function. */
struct frame_claim {
    bool is_certain;
    const struct image *image; /* with `setup`: the nearest push of rbp before `address` */
    const uint8_t *setup;
    uint64_t address;
};

/* Any call to a place between the setup and the pc shows that they are in different functions. */
static bool is_setup_anothers(const struct walk *walk, const struct frame_claim *claim,
                              uint64_t rbp)
{
    uint64_t setup = claim->address -
                     (image_bytes_at(claim->image, claim->address).bytes - claim->setup),
             word;
    for (uint64_t slot = walk->registers.values[RSP]; slot < rbp && walk_read(walk, slot, &word);
         slot += 8) {
        struct caller caller = examine_caller(walk, word);
        if (caller.image == claim->image && caller.target > setup &&
            caller.target <= claim->address)
            return true;
    }
    return false;
}

static bool is_refuted(const struct walk *walk, const struct frame_claim *claim,
                       const struct caller *caller, uint64_t rbp)
{
    if (claim->setup && is_setup_anothers(walk, claim, rbp))
        return true;
    if (!caller->target)
        return false;
    const uint8_t *callee_setup = find_frame_setup(
        code_between(caller->image, caller->target, caller->target + PROLOGUE_SIZE));
    return callee_setup && callee_setup != claim->setup;
}

static bool step_by_frame_pointer(struct walk *walk, struct frame_claim claim)
{
    uint64_t rbp, saved_rbp, pc;
    if (!registers_get(&walk->registers, RBP, &rbp) || rbp < walk->registers.values[RSP] || rbp % 8)
        return false;
    if (!walk_read(walk, rbp, &saved_rbp) || !walk_read(walk, rbp + 8, &pc)) {
        if (claim.is_certain || (!claim.image && stack_copy_ends_near(&walk->input->stack, rbp)))
            walk->stop = other_stack_stop(walk->input, walk->registers.values[RSP], rbp + 8);
        return false;
    }
    struct caller caller = examine_caller(walk, pc);
    if (!caller.is_code || (!claim.is_certain && is_refuted(walk, &claim, &caller, rbp)))
        return false;
    walk->registers.known = 0;
    registers_set(&walk->registers, RBP, saved_rbp);
    walk_return(walk, pc, rbp + 16);
    return true;
}

/* The start of the current function, if the word on top of the stack shows a call to it. */
static uint64_t start_by_call(const struct walk *walk, const struct site *site, uint64_t gap_start)
{
    uint64_t pc;
    if (!walk->is_interrupted || !walk_read(walk, walk->registers.values[RSP], &pc))
        return 0;
    struct caller caller = examine_caller(walk, pc);
    bool is_here = caller.image == site->binary->image && caller.target >= gap_start &&
                   caller.target <= site->address;
    return is_here ? caller.target : 0;
}

/* Whether the frame is gone already: a return is near, with no `leave` or pop of rbp before it. */
static bool is_leaving(const struct image *image, uint64_t address)
{
    struct span code = code_between(image, address, address + EPILOGUE_SIZE);
    struct span before = code_between(image, address - EPILOGUE_SIZE, address);
    const uint8_t *end = FIND(code, "\xc3");
    if (end == code.bytes || STARTS_WITH(code, "\xf3\xc3"))
        return true;
    if (STARTS_WITH(image_bytes_at(image, address - 1), "\x5d") &&
        (STARTS_WITH(code, "\xe9") || STARTS_WITH(code, "\xff\xe0")))
        return true;
    code.size = end ? end - code.bytes : 0;
    return end && !FIND(code, "\x5d") && !FIND(code, "\xc9") &&
           (FIND(before, "\x5d") || FIND(before, "\xc9"));
}

static bool has_return_address_on_top(const struct walk *walk)
{
    uint64_t pc;
    return walk->is_interrupted && walk_read(walk, frameless_return_slot(walk), &pc) &&
           examine_caller(walk, pc).is_proven;
}

static bool step_generated(struct walk *walk, const struct site *site, const struct symbol *builtin)
{
    enum generated_step step = x86_64_step_generated(walk, site, builtin);
    return step == GENERATED_HAS_FRAME
               ? step_by_frame_pointer(walk, (struct frame_claim){.is_certain = builtin})
               : step == GENERATED_STEPPED;
}

static bool step_in_file(struct walk *walk, const struct site *site)
{
    const struct image *image = site->binary->image;
    uint64_t address = site->address;
    if (walk->is_interrupted && x86_is_after_clone(image, address)) {
        if (walk->registers.values[RAX])
            return step_frameless(walk);
        walk->stop = STOP_ROOT;
        return false;
    }
    if (walk->is_interrupted && is_leaving(image, address) && step_frameless(walk))
        return true;

    uint64_t floor = sites_gap_start(walk->sites, site->binary, address);
    floor = MAX(floor, address - MIN(address, LONGEST_SCAN));
    const struct symbol *symbol = binary_find_symbol(site->binary, address);
    if (symbol && strstr(symbol->name, ".cold"))
        symbol = NULL;
    uint64_t start = symbol ? symbol->address : start_by_call(walk, site, floor);
    struct span done = start ? code_between(image, start, MIN(address, start + LONGEST_SCAN))
                             : code_between(image, MIN(floor, address), address);
    const uint8_t *setup = find_frame_setup(done);
    /* V8's builtins are generated code that is kept in its binary. */
    if (symbol && text_starts_with(symbol->name, "Builtins_"))
        return step_generated(walk, site, symbol);
    /* Without a symbol the setup may be a neighbour's, and this function may have no frame. */
    if (setup)
        return (symbol || !has_return_address_on_top(walk)) &&
               step_by_frame_pointer(walk, (struct frame_claim){.is_certain = symbol,
                                                                .image = image,
                                                                .setup = setup,
                                                                .address = address});
    return start && walk->is_interrupted && !has_moved_sp(done) && step_frameless(walk);
}

static bool step_without_tables(struct walk *walk, const struct site *site)
{
    return binary_image(site->binary) ? step_in_file(walk, site) : step_generated(walk, site, NULL);
}

/*
 * OpenSSL's AVX2 hashes keep the address of their return address just below the stack pointer,
 * which the kernel does not copy. They keep it in their frame too, where nothing else looks like
 * it.
 */
static bool find_lost_cfa(const struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa)
{
    static const uint8_t red_zone_rule[] = {DW_OP_breg7, 0x78, DW_OP_deref, DW_OP_plus_uconst, 8};
    if (!span_starts_with((struct span){rule->expression, rule->offset}, red_zone_rule,
                          sizeof red_zone_rule))
        return false;
    uint64_t sp = walk->registers.values[RSP], saved, pc;
    for (uint64_t slot = sp; slot < sp + LARGEST_HASH_FRAME && walk_read(walk, slot, &saved);
         slot += 8) {
        if (saved > slot && saved < sp + LARGEST_HASH_FRAME && walk_read(walk, saved, &pc) &&
            examine_caller(walk, pc).is_proven) {
            *cfa = saved + 8;
            return true;
        }
    }
    return false;
}

static bool derive_go(struct tables *tables, const struct code_range *function, uint64_t address,
                      bool is_call, struct cfi_row *row)
{
    return x86_derive_go_row(&tables->x86_code, *function, address, is_call, row);
}

/* In the order of the kernel's enum perf_event_x86_regs. Flags and segments are left out. */
static const int8_t perf_registers[] = {RAX, RBX,    RCX,    RDX,    RSI,    RDI,    RBP,    RSP,
                                        RIP, -1,     -1,     -1,     -1,     -1,     -1,     -1,
                                        R8,  R8 + 1, R8 + 2, R8 + 3, R8 + 4, R8 + 5, R8 + 6, R15};

const struct arch arch_x86_64 = {
    .machine = EM_X86_64,
    .word_size = 8,
    .pc = RIP,
    .sp = RSP,
    .fp = RBP,
    .perf_register_mask = 0xff01ff,
    .perf_registers = perf_registers,
    .perf_register_count = ARRAY_COUNT(perf_registers),
    .describe = describe,
    .describe_go = describe_frame,
    .derive_go = derive_go,
    .step_without_tables = step_without_tables,
    .follows_call = follows_call,
    .direct_call_target = direct_call_target,
    .decode_move = moves_decode_x86_64,
    .ends_coroutine = ends_coroutine,
    .find_lost_cfa = find_lost_cfa,
};
