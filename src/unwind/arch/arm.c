/* 32-bit ARM: its registers, signal frames and threads. */
#include "unwind/arch/arm_decoder.h"
#include "unwind/arch/infer.h"
#include "unwind/arch/moves.h"
#include "unwind/walk.h"

enum { R0, R1, R4 = 4, R7 = 7, IP = 12, SP, LR, PC };
enum { SIGRETURN = 119, CLONE = 120, RT_SIGRETURN = 173, CLONE3 = 435 };
/* Where r0 is in a ucontext, which follows a siginfo in the frames of rt_sigreturn. */
enum { FIRST_REGISTER = 32, SIGINFO_SIZE = 128 };

#define ARM_SVC 0xef000000
#define THUMB_SVC 0xdf00
#define PLAIN_FRAME_FLAGS 0x5ac3c35a

static void describe_signal_frame(bool has_siginfo, struct cfi_row *row)
{
    int first = FIRST_REGISTER + (has_siginfo ? SIGINFO_SIZE : 0);
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = SP},
                            .return_register = PC,
                            .is_signal_frame = true};
    for (int number = 0; number <= PC; number++)
        row->registers[number] =
            (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = first + 4 * number};
}

/* The size of "mov r7, #N; svc" at @p address, in any of its encodings, or 0. */
static unsigned system_call_at(const struct image *image, uint64_t address, unsigned number)
{
    uint32_t move = code_at(image, address, 4), next = code_at(image, address + 4, 4);
    if (move == (0xe3a07000 | number) && next >> 24 == ARM_SVC >> 24)
        return 8;
    if (move == (0x0700f04f | number << 16) && (next & 0xffff) == THUMB_SVC)
        return 6;
    return move == ((uint32_t)THUMB_SVC << 16 | 0x2700 | number) ? 4 : 0;
}

/* In the code that returns from a signal, or in the kernel, which is past its system call. */
enum sigreturn_phase { ELSEWHERE, BEFORE_SYSTEM_CALL, IN_KERNEL };

static enum sigreturn_phase sigreturn_phase_at(const struct image *image, uint64_t address,
                                               unsigned number)
{
    /* Without padding after the system call, the address is that of the next function too. */
    uint32_t word = code_at(image, address, 4);
    bool is_padding = (word & 0xffff) == 0xbf00 || word == 0xe320f000 || word == 0xe1a00000;
    for (unsigned back = 0; back <= 8; back += 2) {
        unsigned size = system_call_at(image, address - back, number);
        if (size && back < size + is_padding)
            return back < size ? BEFORE_SYSTEM_CALL : IN_KERNEL;
    }
    return ELSEWHERE;
}

static enum cfi_result find_row(struct tables *tables, uint64_t address, bool is_call,
                                struct cfi_row *row)
{
    for (int has_siginfo = 0; has_siginfo <= 1; has_siginfo++) {
        enum sigreturn_phase phase = sigreturn_phase_at(tables->binary->image, address + is_call,
                                                        has_siginfo ? RT_SIGRETURN : SIGRETURN);
        if (phase == IN_KERNEL)
            return CFI_ABSENT;
        if (phase == BEFORE_SYSTEM_CALL) {
            describe_signal_frame(has_siginfo, row);
            return CFI_FOUND;
        }
    }
    return infer_row(&arch_arm, &decoder_arm, tables, address, is_call, row);
}

/*
 * A handler without a restorer returns into a page of the kernel's, of which there is no image.
 * The kernel restores r7 before sp, so while r7 stands, sp is still that of the signal frame.
 */
static bool step_without_tables(struct walk *walk, const struct site *site)
{
    const struct image *image = binary_image(site->binary);
    uint64_t number, flags;
    bool is_returning = walk->is_interrupted && registers_get(&walk->registers, R7, &number) &&
                        (number == SIGRETURN || number == RT_SIGRETURN);
    bool is_signal_frame =
        image ? is_returning && sigreturn_phase_at(image, site->address, number) == IN_KERNEL
              : strcmp(site->binary->path, "[sigpage]") == 0 &&
                    (is_returning || !walk->is_interrupted);
    if (!is_signal_frame || !walk_read(walk, walk->registers.values[SP], &flags))
        return false;
    struct cfi_row row;
    describe_signal_frame(flags != PLAIN_FRAME_FLAGS, &row);
    return walk_by_row(walk, &row);
}

/* glibc's __startcontext: movs r0, r4; bne */
static bool ends_coroutine(const struct image *image, uint64_t address)
{
    return code_at(image, address, 4) == 0xe1b00004 && code_at(image, address + 4, 4) >> 24 == 0x1a;
}

static bool is_new_thread(const struct unwind_input *input)
{
    const uint64_t *values = input->registers.values;
    if (values[R0] || !(values[R7] == CLONE3 || (values[R7] == CLONE && values[R1] == values[SP])))
        return false;
    const struct mapping *mapping = maps_find(input->maps, values[PC]);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    for (uint64_t back = 2; image && back <= 8; back += 2) {
        uint32_t word = code_at(image, values[PC] + mapping->bias - back, 4);
        if (word == ARM_SVC || (word & 0xffff) == THUMB_SVC)
            return true;
    }
    return false;
}

/* The lowest bit of a return address says that the caller is Thumb code. */
static uint64_t address_mask(const struct unwind_input *input __attribute__((unused)))
{
    return UINT32_MAX - 1;
}

/* An aarch64 kernel has r0 to r15 in the same places, and again in its own lr, sp and pc. */
static const int8_t perf_registers[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                        11, IP, SP, LR, PC, -1, -1, -1, -1, -1, -1,
                                        -1, -1, -1, -1, -1, -1, -1, -1, LR, SP, PC};

const struct arch arch_arm = {
    .machine = EM_ARM,
    .word_size = 4,
    .pc = PC,
    .sp = SP,
    .fp = R7,
    .lr = LR,
    .preserved = (1U << IP) - (1U << R4),
    .perf_register_mask = 0xffff,
    .perf_registers = perf_registers,
    .perf_register_count = ARRAY_COUNT(perf_registers),
    .find_row = find_row,
    .step_without_tables = step_without_tables,
    .follows_call = arm_follows_call,
    .decode_move = moves_decode_arm,
    .ends_coroutine = ends_coroutine,
    .is_new_thread = is_new_thread,
    .address_mask = address_mask,
};
