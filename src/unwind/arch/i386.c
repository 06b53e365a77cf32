/* i386: its registers, and what its instructions prove where there are no unwind tables. */
#include "unwind/arch/moves.h"
#include "unwind/tables.h"
#include "unwind/walk.h"

enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP };
enum { PLT_ENTRY_SIZE = 16, ENTRY_CODE_SIZE = 96, PROLOGUE_SIZE = 16, FUNCTION_ALIGNMENT = 16 };

#define IS_AT(image, address, literal)                                                             \
    span_starts_with(image_bytes_at(image, address), literal, sizeof(literal) - 1)
#define SYSTEM_CALL "\xcd\x80"
#define SIGRETURN "\x58\xb8\x77\0\0\0" SYSTEM_CALL
#define RT_SIGRETURN "\xb8\xad\0\0\0" SYSTEM_CALL

/* Calls are encoded as on x86-64. */
static bool follows_call(const struct image *image, uint64_t address)
{
    return arch_x86_64.follows_call(image, address);
}

static void describe_frame(int32_t frame_size, struct cfi_row *row)
{
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = ESP, .offset = frame_size + 4},
                            .return_register = EIP};
    row->registers[EIP] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -4};
}

/* A sigcontext has four segment registers, edi down to eax, two words about the trap, and eip. */
static bool describe_signal_frame(const struct image *image, uint64_t address, struct cfi_row *row)
{
    int context;
    /* A sample in the kernel stands after the system call, where the vDSO has a nop. */
    if (IS_AT(image, address, RT_SIGRETURN) || IS_AT(image, address - 5, RT_SIGRETURN) ||
        IS_AT(image, address - 7, RT_SIGRETURN "\x90"))
        context = 160;
    else if (IS_AT(image, address, SIGRETURN))
        context = 4;
    else if (IS_AT(image, address - 1, SIGRETURN) || IS_AT(image, address - 6, SIGRETURN) ||
             IS_AT(image, address - 8, SIGRETURN "\x90"))
        context = 0;
    else
        return false;
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = ESP},
                            .return_register = EIP,
                            .is_signal_frame = true};
    for (int number = EAX; number <= EIP; number++)
        row->registers[number] = (struct cfi_rule){
            .how = CFI_AT_OFFSET, .offset = context + (number == EIP ? 56 : 44 - 4 * number)};
    return true;
}

static bool describe_plt(struct image *image, uint64_t address, struct cfi_row *row)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        struct section plt = image_section(image, names[i]);
        uint64_t within = (address - plt.address) % PLT_ENTRY_SIZE, entry = address - within;
        if (address - plt.address >= plt.bytes.size)
            continue;
        int words = 0;
        if (IS_AT(image, entry, "\xff\x35") || IS_AT(image, entry, "\xff\xb3"))
            words = 1 + (within >= 6); /* The header, entered with an index pushed. */
        else if (IS_AT(image, entry + 6, "\x68"))
            words = within >= 11;
        else if (!IS_AT(image, address, "\xff\x25") && !IS_AT(image, address, "\xff\xa3"))
            return false;
        describe_frame(4 * words, row);
        return true;
    }
    return false;
}

/* Entry code that clears the frame pointer, that of glibc's ld.so, and the new thread in clone. */
static bool is_outermost(const struct image *image, uint64_t address, bool is_call)
{
    if (is_call && (IS_AT(image, address + 1, "\x89\xc3\xb8\x01\0\0\0") ||
                    IS_AT(image, address + 1, "\x89\xc3\x31\xc0\x40" SYSTEM_CALL)))
        return true;
    if (!image->entry || address - image->entry >= ENTRY_CODE_SIZE)
        return false;
    bool is_program = IS_AT(image, image->entry, "\x31\xed");
    bool is_loader = IS_AT(image, image->entry, "\x89\xe0");
    /* A program's ends with a call and hlt, and the loader's with a jump through edi. */
    for (uint64_t end = image->entry; end - image->entry < ENTRY_CODE_SIZE; end++)
        if (is_program ? IS_AT(image, end, "\xf4") && follows_call(image, end)
                       : is_loader && IS_AT(image, end, "\xff\xe7"))
            return address <= end;
    return false;
}

/* glibc ends the tables of clone and clone3 before the system call. The parent's frame, or -1. */
static int frame_size_after_clone(const struct image *image, uint64_t address)
{
    for (int past = 0; past <= 13; past++) {
        /* pop %edi; pop %esi; pop %ebx; test %eax,%eax */
        if (IS_AT(image, address - past - 2, SYSTEM_CALL "\x5f\x5e\x5b\x85\xc0"))
            return 4 * MAX(3 - past, 0);
        /* test %eax,%eax; je; pop %esi; pop %ebx */
        if (IS_AT(image, address - past - 2, SYSTEM_CALL "\x85\xc0\x74\x09\x5e\x5b") && past < 13)
            return 4 * MIN(MAX(6 - past, 0), 2);
    }
    return -1;
}

/* Position-independent code calls "mov (%esp), REGISTER; ret" to learn its own address. */
static bool is_pc_thunk(const struct image *image, uint64_t address)
{
    struct cursor code = cursor_over(image_bytes_at(image, address));
    return (cursor_u32(&code) & 0xffffc7ff) == 0xc324048b;
}

/* Where a function that keeps a frame pointer pushes ebp, and where it has set it. */
struct prologue {
    uint64_t push, end;
};

static struct prologue prologue_at(const struct image *image, uint64_t at)
{
    if (IS_AT(image, at, "\xf3\x0f\x1e\xfb")) /* endbr32 */
        at += 4;
    if (IS_AT(image, at, "\xe8") && IS_AT(image, at + 5, "\x05")) /* finding its own address */
        at += 10;
    for (uint64_t move = at + 1; IS_AT(image, at, "\x55") && move < at + PROLOGUE_SIZE; move++)
        if (IS_AT(image, move, "\x89\xe5"))
            return (struct prologue){.push = at, .end = move + 2};
    return (struct prologue){0};
}

/* It takes a symbol to say where a function starts, but in the vDSO all keep frame pointers. */
static struct prologue prologue_before(struct binary *binary, uint64_t address)
{
    const struct symbol *symbol = binary_find_symbol(binary, address);
    if (symbol)
        return prologue_at(binary->image, symbol->address);
    struct prologue prologue = {0};
    for (uint64_t at = address - address % FUNCTION_ALIGNMENT;
         binary->kind == BINARY_VDSO && !prologue.end && image_code_segment(binary->image, at);
         at -= FUNCTION_ALIGNMENT)
        prologue = prologue_at(binary->image, at);
    return prologue;
}

static bool describe_by_frame_pointer(struct binary *binary, uint64_t address, bool is_call,
                                      struct cfi_row *row)
{
    struct prologue prologue = prologue_before(binary, address);
    /* After what may be pop %ebp or leave, ebp may already be the caller's. */
    if (!prologue.end || (!is_call && (IS_AT(binary->image, address - 1, "\x5d") ||
                                       IS_AT(binary->image, address - 1, "\xc9"))))
        return false;
    describe_frame(address > prologue.push ? 4 : 0, row);
    if (address >= prologue.end) {
        row->cfa.base = EBP;
        row->registers[EBP] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -8};
        row->registers[EBX].how = row->registers[ESI].how = row->registers[EDI].how = CFI_UNDEFINED;
    }
    return true;
}

static bool describe(struct binary *binary, uint64_t address, bool is_call, struct cfi_row *row)
{
    struct image *image = binary->image;
    if (describe_signal_frame(image, address + is_call, row))
        return true;
    describe_frame(0, row);
    if (!is_call && (is_pc_thunk(image, address) || IS_AT(image, address, "\xc3")))
        return true;
    if (is_outermost(image, address, is_call)) {
        row->registers[EIP].how = CFI_UNDEFINED;
        return true;
    }
    int frame_size = is_call ? -1 : frame_size_after_clone(image, address);
    if (frame_size >= 0) {
        describe_frame(frame_size, row);
        return true;
    }
    return (!is_call && describe_plt(image, address, row)) ||
           describe_by_frame_pointer(binary, address, is_call, row);
}

/* glibc's plain memcpy and mempcpy push eax around their loop, and their tables do not say so. */
static bool is_in_memcpy_loop(const struct image *image, uint64_t address)
{
    static const char loop[] = "\x50\x89\xc8\xc1\xe9\x02\x83\xe0\x03\xf3\xa5\x89\xc1\xf3\xa4\x58";
    for (uint64_t past = 1; past < sizeof loop - 1; past++)
        if (IS_AT(image, address - past, loop))
            return true;
    return false;
}

static enum cfi_result find_row(struct tables *tables, uint64_t address, bool is_call,
                                struct cfi_row *row)
{
    enum cfi_result result = tables_find_row(tables, address, row);
    if (result == CFI_FOUND && row->cfa.how == CFI_IN_REGISTER && row->cfa.offset == 4 &&
        !is_call && is_in_memcpy_loop(tables->binary->image, address))
        row->cfa.offset += 4;
    return result;
}

static bool is_new_thread(const struct unwind_input *input)
{
    const uint64_t *values = input->registers.values;
    const struct mapping *mapping = values[EAX] ? NULL : maps_find(input->maps, values[EIP]);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    return image && frame_size_after_clone(image, values[EIP] + mapping->bias) >= 0;
}

static bool could_be_return_address(const struct walk *walk, uint64_t pc)
{
    const struct mapping *mapping = maps_find(walk->input->maps, pc - 1);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    return image ? follows_call(image, pc + mapping->bias) : mapping != NULL;
}

static bool return_through(struct walk *walk, uint64_t slot, uint64_t ebp)
{
    uint64_t pc;
    if (!walk_read(walk, slot, &pc) || !could_be_return_address(walk, pc))
        return false;
    walk->registers.known = 0;
    registers_set(&walk->registers, EBP, ebp);
    walk_return(walk, pc, slot + 4);
    return true;
}

#define IS_NEXT(walk, literal)                                                                     \
    span_starts_with(span_from((walk)->input->code.bytes,                                          \
                               (walk)->registers.values[EIP] - (walk)->input->code.start),         \
                     literal, sizeof(literal) - 1)

/* While ebp is the caller's, the return address lies between it and esp. */
static bool has_own_frame(const struct walk *walk, uint64_t ebp)
{
    /* leave, or mov %ebp,%esp */
    if (IS_NEXT(walk, "\xc9") || IS_NEXT(walk, "\x89\xec") || IS_NEXT(walk, "\x8b\xe5"))
        return true;
    for (uint64_t slot = walk->registers.values[ESP], word; slot < ebp; slot += 4)
        if (!walk_read(walk, slot, &word) || could_be_return_address(walk, word))
            return false;
    return true;
}

/* Generated code is taken to keep frame pointers, but for its prologues and epilogues. */
static bool step_without_tables(struct walk *walk, const struct site *site)
{
    uint64_t esp = walk->registers.values[ESP], ebp, saved_ebp;
    if (binary_image(site->binary) || !registers_get(&walk->registers, EBP, &ebp))
        return false;
    if (walk->is_interrupted) {
        /* ret, or push %ebp; mov %esp,%ebp */
        if (IS_NEXT(walk, "\xc3") || IS_NEXT(walk, "\xc2") || IS_NEXT(walk, "\x55\x89\xe5") ||
            IS_NEXT(walk, "\x55\x8b\xec"))
            return return_through(walk, esp, ebp);
        if ((IS_NEXT(walk, "\x89\xe5") || IS_NEXT(walk, "\x8b\xec")) &&
            walk_read(walk, esp, &saved_ebp) && saved_ebp == ebp)
            return return_through(walk, esp + 4, ebp);
    }
    return ebp >= esp && ebp % 4 == 0 && walk_read(walk, ebp, &saved_ebp) &&
           (!walk->is_interrupted || has_own_frame(walk, ebp)) &&
           return_through(walk, ebp + 4, saved_ebp);
}

/* In glibc's makecontext: lea (%esp,%ebx,4),%esp */
static bool ends_coroutine(const struct image *image, uint64_t address)
{
    return IS_AT(image, address, "\x8d\x24\x9c");
}

/* In the order of the kernel's enum perf_event_x86_regs. */
static const int8_t perf_registers[] = {EAX, EBX, ECX, EDX, ESI, EDI, EBP, ESP, EIP};

const struct arch arch_i386 = {
    .machine = EM_386,
    .word_size = 4,
    .pc = EIP,
    .sp = ESP,
    .fp = EBP,
    .perf_register_mask = 0x1ff,
    .perf_registers = perf_registers,
    .perf_register_count = ARRAY_COUNT(perf_registers),
    .find_row = find_row,
    .describe = describe,
    .describe_go = describe_frame,
    .step_without_tables = step_without_tables,
    .follows_call = follows_call,
    .decode_move = moves_decode_i386,
    .ends_coroutine = ends_coroutine,
    .is_new_thread = is_new_thread,
};
