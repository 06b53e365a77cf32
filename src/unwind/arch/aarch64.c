/* aarch64: its registers, signal frames and threads, and the frame records of generated code. */
#include "unwind/arch/aarch64.h"

#include "base/text.h"
#include "unwind/arch/frame_state.h"
#include "unwind/arch/infer.h"
#include "unwind/arch/moves.h"
#include "unwind/other_stack.h"
#include "unwind/walk.h"

enum { X0, X1, X8 = 8, X19 = 19, FP = 29, LR, SP, PC };
enum { RT_SIGRETURN = 139, CLONE = 220, CLONE3 = 435 };

#define SVC 0xd4000001
#define MOV_X8_RT_SIGRETURN 0xd2801168

static bool is_indirect_call(uint32_t word)
{
    return (word & 0xfeff0000) == 0xd63f0000;
}

static uint32_t instruction_before(const struct image *image, uint64_t address)
{
    return address % 4 ? 0 : code_at(image, address - 4, 4);
}

static uint64_t direct_call_target(const struct image *image, uint64_t address)
{
    uint32_t word = instruction_before(image, address);
    uint64_t target = address - 4 + 4 * signed_bits(word, 25, 0);
    return word >> 26 == 0x25 && image_code_segment(image, target) ? target : 0;
}

static bool follows_call(const struct image *image, uint64_t address)
{
    return is_indirect_call(instruction_before(image, address)) ||
           direct_call_target(image, address);
}

/* glibc's __startcontext: perhaps a nop or bti; mov x0, x19; cbnz or cbz x0 */
static bool ends_coroutine(const struct image *image, uint64_t address)
{
    address += (code_at(image, address, 4) & 0xfffff01f) == 0xd503201f ? 4 : 0;
    return code_at(image, address, 4) == 0xaa1303e0 &&
           (code_at(image, address + 4, 4) & 0xfe00001f) == 0xb4000000;
}

static bool is_signal_return(const struct image *image, uint64_t address)
{
    return code_at(image, address, 4) == MOV_X8_RT_SIGRETURN &&
           code_at(image, address + 4, 4) == SVC;
}

/* At the stack pointer are a siginfo and a ucontext, whose registers are in DWARF's order. */
static void describe_signal_frame(struct cfi_row *row)
{
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = SP},
                            .return_register = PC,
                            .is_signal_frame = true};
    for (int number = 0; number <= PC; number++)
        row->registers[number] =
            (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = 312 + 8 * number};
}

/* The vDSO has no tables. Where old kernels gave it some, they skip the interrupted function. */
static enum cfi_result find_row(struct tables *tables, uint64_t address, bool is_call,
                                struct cfi_row *row)
{
    const struct image *image = tables->binary->image;
    if (is_signal_return(image, address + is_call) ||
        (!is_call && is_signal_return(image, address - 4))) {
        describe_signal_frame(row);
        return CFI_FOUND;
    }
    return infer_row(&arch_aarch64, &decoder_aarch64, tables, address, is_call, row);
}

static bool derive_go(struct tables *tables, const struct code_range *function, uint64_t address,
                      bool is_call, struct cfi_row *row)
{
    return infer_row_within(&arch_aarch64, &decoder_aarch64, tables, *function, address, is_call,
                            row);
}

static bool is_new_thread(const struct unwind_input *input)
{
    const uint64_t *values = input->registers.values;
    if (values[X0] || !(values[X8] == CLONE3 || (values[X8] == CLONE && values[X1] == values[SP])))
        return false;
    const struct mapping *mapping = maps_find(input->maps, values[PC]);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    uint64_t address = image ? values[PC] + mapping->bias : 0;
    return image &&
           (code_at(image, address - 4, 4) == SVC || code_at(image, address - 8, 4) == SVC);
}

/* Whether x29 is the address of the function's frame record, and not one more variable. */
static bool keeps_frame_record(const struct site *site, const struct cfi_row *row)
{
    const struct cfi_rule *fp = &row->registers[FP], *lr = &row->registers[LR];
    if (fp->how != CFI_AT_OFFSET || lr->how != CFI_AT_OFFSET ||
        (int64_t)lr->offset - fp->offset != 8)
        return false;
    if (row->cfa.how != CFI_IN_REGISTER || row->cfa.base != SP)
        return row->cfa.how == CFI_IN_REGISTER && row->cfa.base == FP;
    /* Generated code that saves both registers side by side is taken to have a record. */
    if (site->binary->jit_frames)
        return true;
    uint64_t end = MIN(site->address, row->function + LONGEST_FUNCTION);
    for (uint64_t at = row->function; row->function && at < end; at += 4)
        if ((code_at(site->binary->image, at, 4) & 0xffc003ff) == 0x910003fd) /* add x29, sp, #N */
            return true;
    return false;
}

bool aarch64_return_by_record(struct walk *walk, uint64_t pc, uint64_t fp, uint64_t lowest_sp)
{
    const struct mapping *mapping = maps_find(walk->input->maps, pc - 1);
    if (!mapping)
        return false;
    const struct image *image = binary_image(mapping->binary);
    if (image && !follows_call(image, pc + mapping->bias))
        return false;
    site_id id =
        sites_find(walk->sites, &arch_aarch64, mapping->binary, pc - 1 + mapping->bias, true)->site;
    const struct cfi_row *row = sites_row(walk->sites, &arch_aarch64, id);
    uint64_t sp = lowest_sp;
    if (row && !keeps_frame_record(sites_get(walk->sites, id), row))
        return false;
    if (row && row->cfa.base == SP)
        sp = fp - row->registers[FP].offset - row->cfa.offset;
    if (sp < lowest_sp || sp % 16)
        return false;
    walk->registers.known = 0;
    registers_set(&walk->registers, FP, fp);
    walk_return(walk, pc, sp);
    return true;
}

/* The kernel restores x8 before sp, so while x8 stands, sp is still that of the signal frame. */
static bool step_within_sigreturn(struct walk *walk)
{
    uint64_t number;
    struct cfi_row row;
    describe_signal_frame(&row);
    return registers_get(&walk->registers, X8, &number) && number == RT_SIGRETURN &&
           walk_by_row(walk, &row);
}

static enum frame_state frame_state_at(const struct walk *walk, const struct site *site)
{
    const struct image *image = binary_image(site->binary);
    if (!image)
        return aarch64_frame_state(&walk->input->code, walk->registers.values[PC]);
    struct stack_copy code = {.start = site->address,
                              .bytes = image_bytes_at(image, site->address)};
    return aarch64_frame_state(&code, site->address);
}

/* For generated code, and for V8's handlers, which run in the frames of generated code. */
static bool step_without_tables(struct walk *walk, const struct site *site)
{
    if (binary_image(site->binary)) {
        if (walk->is_interrupted && is_signal_return(site->binary->image, site->address - 8))
            return step_within_sigreturn(walk);
        const struct symbol *symbol = binary_find_symbol(site->binary, site->address);
        if (!symbol || !text_starts_with(symbol->name, "Builtins_"))
            return false;
    }
    uint64_t sp = walk->registers.values[SP], fp, saved_fp, pc, lr = 0;
    bool has_lr = registers_get(&walk->registers, LR, &lr);
    enum frame_state state = has_lr ? frame_state_at(walk, site) : FRAME_BUILT;
    if (!registers_get(&walk->registers, FP, &fp) || state == FRAME_MOVING)
        return false;
    if (state == FRAME_ABSENT)
        return aarch64_return_by_record(walk, lr & walk->address_mask, fp, sp);
    if (fp < sp || fp % 8)
        return false;
    if (!walk_read(walk, fp, &saved_fp) || !walk_read(walk, fp + 8, &pc)) {
        if (stack_copy_ends_near(&walk->input->stack, fp))
            walk->stop = other_stack_stop(walk->input, sp, fp + 8);
        return false;
    }
    pc &= walk->address_mask;
    /* Once it has made a call, the link register points into this code. Here it has no record. */
    if (state != FRAME_BUILT && (lr &= walk->address_mask) != pc) {
        const struct mapping *mapping = maps_find(walk->input->maps, lr - 1);
        if (mapping && binary_image(mapping->binary) && !binary_image(site->binary))
            return aarch64_return_by_record(walk, lr, fp, sp);
        /* Generated callers cannot be told from the code itself. */
        if (mapping && state == FRAME_UNKNOWN)
            return false;
    }
    return aarch64_return_by_record(walk, pc, saved_fp, fp + 16);
}

/*
 * Pointer authentication puts a signature above the address bits, whose number varies with the
 * kernel. The stack and the highest mapping show enough of them, in any recording.
 */
static uint64_t address_mask(const struct unwind_input *input)
{
    uint64_t end = maps_end(input->maps), highest = end ? end - 1 : 0;
    return UINT64_MAX >> __builtin_clzll(highest | input->registers.values[SP] | 1);
}

/* The kernel's enum perf_event_arm_regs is in DWARF's order. */
static const int8_t perf_registers[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                        11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                        22, 23, 24, 25, 26, 27, 28, FP, LR, SP, PC};

const struct arch arch_aarch64 = {
    .machine = EM_AARCH64,
    .word_size = 8,
    .pc = PC,
    .sp = SP,
    .fp = FP,
    .lr = LR,
    .preserved = (1U << LR) - (1U << X19),
    .perf_register_mask = (UINT64_C(1) << ARRAY_COUNT(perf_registers)) - 1,
    .perf_registers = perf_registers,
    .perf_register_count = ARRAY_COUNT(perf_registers),
    .find_row = find_row,
    .derive_go = derive_go,
    .step_without_tables = step_without_tables,
    .follows_call = follows_call,
    .direct_call_target = direct_call_target,
    .decode_move = moves_decode_aarch64,
    .ends_coroutine = ends_coroutine,
    .is_new_thread = is_new_thread,
    .address_mask = address_mask,
};
