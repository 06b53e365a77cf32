#include "unwind/expression.h"

#include <dwarf.h>

enum { MAX_OPERANDS = 32, MAX_STEPS = 1000 };

struct evaluator {
    const struct expression_context *context;
    struct span whole;
    struct cursor code; /* its `failed` also stands for every other fault */
    uint64_t operands[MAX_OPERANDS];
    size_t depth;
    bool left_copy;
};

static int64_t sign_extend(uint64_t value, size_t size)
{
    unsigned shift = 64 - 8 * size;
    return (int64_t)(value << shift) >> shift;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
    if (evaluator->depth == MAX_OPERANDS)
        cursor_fail(&evaluator->code);
    else
        evaluator->operands[evaluator->depth++] =
            evaluator->context->word_size == 4 ? (uint32_t)value : value;
}

static uint64_t peek(struct evaluator *evaluator, size_t below_top)
{
    if (below_top < evaluator->depth)
        return evaluator->operands[evaluator->depth - 1 - below_top];
    cursor_fail(&evaluator->code);
    return 0;
}

static uint64_t pop(struct evaluator *evaluator)
{
    uint64_t value = peek(evaluator, 0);
    evaluator->depth -= evaluator->depth > 0;
    return value;
}

static void push_register(struct evaluator *evaluator, uint64_t number)
{
    uint64_t value = 0;
    if (!registers_get(evaluator->context->registers, number, &value))
        cursor_fail(&evaluator->code);
    push(evaluator, value + cursor_sleb(&evaluator->code));
}

static void dereference(struct evaluator *evaluator, size_t size)
{
    uint64_t address = pop(evaluator), value = 0;
    if (evaluator->code.failed || size > 8 ||
        !stack_copy_read(evaluator->context->stack, address, size, &value)) {
        evaluator->left_copy = !evaluator->code.failed && size <= 8;
        cursor_fail(&evaluator->code);
    }
    push(evaluator, value);
}

static void jump(struct evaluator *evaluator, bool is_taken)
{
    int16_t distance = (int16_t)cursor_u16(&evaluator->code);
    if (!is_taken || evaluator->code.failed)
        return;
    uint64_t target = evaluator->whole.size - evaluator->code.left + distance;
    evaluator->code = cursor_over(evaluator->whole);
    cursor_take(&evaluator->code, target);
}

/* Move the top operand below the @p count others under it. */
static void sink_top(struct evaluator *evaluator, size_t count)
{
    uint64_t top = peek(evaluator, 0);
    peek(evaluator, count);
    if (evaluator->code.failed)
        return;
    uint64_t *lowest = &evaluator->operands[evaluator->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

static uint64_t apply_binary(struct evaluator *evaluator, uint8_t opcode, uint64_t a, uint64_t b)
{
    int64_t signed_a = sign_extend(a, evaluator->context->word_size);
    int64_t signed_b = sign_extend(b, evaluator->context->word_size);
    switch (opcode) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return signed_a >> MIN(b, 63);
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_ge:
        return signed_a >= signed_b;
    case DW_OP_gt:
        return signed_a > signed_b;
    case DW_OP_le:
        return signed_a <= signed_b;
    case DW_OP_lt:
        return signed_a < signed_b;
    }
    if (opcode == DW_OP_div && b)
        return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
    if (opcode == DW_OP_mod && b)
        return a % b;
    cursor_fail(&evaluator->code);
    return 0;
}

static void run_operation(struct evaluator *evaluator, uint8_t opcode)
{
    struct cursor *code = &evaluator->code;
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(evaluator, opcode - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
        uint64_t value = cursor_uint(code, size);
        push(evaluator, (opcode - DW_OP_const1u) % 2 ? (uint64_t)sign_extend(value, size) : value);
        break;
    }
    case DW_OP_constu:
    case DW_OP_consts:
        push(evaluator, cursor_leb(code, opcode == DW_OP_consts));
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(evaluator, opcode - DW_OP_breg0);
        break;
    case DW_OP_bregx:
        push_register(evaluator, cursor_uleb(code));
        break;
    case DW_OP_deref:
        dereference(evaluator, evaluator->context->word_size);
        break;
    case DW_OP_deref_size:
        dereference(evaluator, cursor_u8(code));
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push(evaluator, peek(evaluator, opcode == DW_OP_over));
        break;
    case DW_OP_pick:
        push(evaluator, peek(evaluator, cursor_u8(code)));
        break;
    case DW_OP_drop:
        pop(evaluator);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        sink_top(evaluator, opcode == DW_OP_swap ? 1 : 2);
        break;
    case DW_OP_abs: {
        uint64_t value = pop(evaluator);
        push(evaluator, sign_extend(value, evaluator->context->word_size) < 0 ? -value : value);
        break;
    }
    case DW_OP_neg:
        push(evaluator, -pop(evaluator));
        break;
    case DW_OP_not:
        push(evaluator, ~pop(evaluator));
        break;
    case DW_OP_plus_uconst:
        push(evaluator, pop(evaluator) + cursor_uleb(code));
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        jump(evaluator, opcode == DW_OP_skip || pop(evaluator));
        break;
    case DW_OP_nop:
        break;
    default: {
        uint64_t second = pop(evaluator);
        push(evaluator, apply_binary(evaluator, opcode, pop(evaluator), second));
    }
    }
}

enum expression_result expression_evaluate(const struct expression_context *context,
                                           struct span code, const uint64_t *first, uint64_t *value)
{
    struct evaluator evaluator = {.context = context, .whole = code, .code = cursor_over(code)};
    if (first)
        push(&evaluator, *first);
    for (int steps = 0; evaluator.code.left; steps++) {
        if (steps == MAX_STEPS)
            return EXPRESSION_INVALID;
        run_operation(&evaluator, cursor_u8(&evaluator.code));
    }
    *value = pop(&evaluator);
    if (evaluator.left_copy)
        return EXPRESSION_OUTSIDE_COPY;
    return evaluator.code.failed ? EXPRESSION_INVALID : EXPRESSION_OK;
}
