#include "probe/call_points.h"

#include "probe/instructions.h"
#include "unwind/arch_table.h"
#include "unwind/tables.h"

#include <inttypes.h>

/* Each probe costs descriptors, and slows all other calls of its function too. */
enum { MAX_FOLLOWED = 12, MAX_CALLERS = 16 };

struct survey {
    struct binary *binary;
    struct tables *tables;
    const struct symbol *entry;
    VECTOR(const struct symbol *) watched;
    call_point_list *points;
    bool can_return, may_leave;
};

static void survey_deinit(struct survey *survey)
{
    tables_destroy(survey->tables);
    vector_free(&survey->watched);
}

static void add_point(struct survey *survey, uint64_t address, const struct symbol *function,
                      enum call_sign sign)
{
    vector_each (point, survey->points) {
        if (point->address == address) {
            point->signs |= sign;
            return;
        }
    }
    vector_push(
        survey->points,
        (struct call_point){.address = address, .function = function->address, .signs = sign});
}

static bool holds(const struct symbol *function, uint64_t address)
{
    return address - function->address < function->size;
}

static bool has_probeable_returns(const struct image *image, const struct symbol *function)
{
    OWNED_VECTOR instruction_list code = {0};
    if (!instructions_of(image, function, &code))
        return false;
    vector_each (instruction, &code)
        if (instruction->kind == INSTRUCTION_RETURN && !instruction->takes_probe)
            return false;
    return true;
}

/* False for code that cannot be watched, such as a stub of the PLT. */
static bool watch_target(struct survey *survey, uint64_t target)
{
    vector_each (function, &survey->watched)
        if (holds(*function, target))
            return true;
    const struct symbol *function = binary_find_symbol(survey->binary, target);
    if (!function || survey->watched.count > MAX_FOLLOWED ||
        !has_probeable_returns(survey->binary->image, function))
        return false;
    vector_push(&survey->watched, function);
    return true;
}

/* With a frame on the stack a jump is no tail call, and an interpreter's switch is spared a probe.
 */
static bool stays_in_frame(const struct survey *survey, uint64_t address)
{
    const struct arch *arch = arch_of_process(survey->binary->image->machine, false);
    struct go_function in_go;
    struct cfi_row row;
    if (go_table_find(binary_go_table(survey->binary), address, &in_go))
        return true;
    return tables_find_row(survey->tables, address, &row) == CFI_FOUND &&
           (row.cfa.how != CFI_IN_REGISTER || row.cfa.base != arch->sp ||
            row.cfa.offset != (arch->lr ? 0 : arch->word_size));
}

static unsigned sign_of(struct survey *survey, const struct symbol *function,
                        const struct instruction *instruction)
{
    if (instruction->kind == INSTRUCTION_RETURN)
        return CALL_RETURNS;
    if (instruction->kind == INSTRUCTION_INDIRECT_JUMP)
        return stays_in_frame(survey, instruction->address) ? 0 : CALL_MAY_LEAVE;
    if (instruction->kind != INSTRUCTION_JUMP)
        return 0;
    if (instruction->target == survey->entry->address)
        return CALL_MAY_LOOP;
    if (holds(function, instruction->target))
        return 0;
    return watch_target(survey, instruction->target) ? CALL_STAYS : CALL_MAY_LEAVE;
}

static struct error *watch_exits(struct survey *survey, const struct symbol *function)
{
    OWNED_VECTOR instruction_list code = {0};
    if (!instructions_of(survey->binary->image, function, &code))
        return error_new("its instructions cannot be told from its data");
    unsigned signs = 0;
    vector_each (instruction, &code)
        signs |= sign_of(survey, function, instruction);
    vector_each (instruction, &code) {
        unsigned sign = sign_of(survey, function, instruction);
        /* That sign only undoes the other. */
        if (!sign || (sign == CALL_STAYS && !(signs & CALL_MAY_LEAVE)))
            continue;
        if (!instruction->takes_probe)
            return error_new("the kernel cannot probe the instruction at 0x%" PRIx64
                             ", by which it ends",
                             instruction->address);
        add_point(survey, instruction->address, function, sign);
    }
    survey->can_return |= signs & CALL_RETURNS;
    survey->may_leave |= signs & CALL_MAY_LEAVE;
    return NULL;
}

/* Whatever a call has jumped to, it comes back here. */
static void watch_callers(struct survey *survey)
{
    const struct image *image = survey->binary->image;
    OWNED_VECTOR address_list calls = {0};
    OWNED_VECTOR instruction_list code = {0};
    instructions_find_calls(image, survey->entry->address, &calls);
    for (size_t i = 0; i < MIN(calls.count, MAX_CALLERS); i++) {
        const struct symbol *caller = binary_find_symbol(survey->binary, calls.items[i]);
        size_t next = caller && instructions_of(image, caller, &code)
                          ? vector_rank(&code, address, calls.items[i])
                          : 0;
        if (next && next < code.count && code.items[next - 1].address == calls.items[i] &&
            code.items[next].takes_probe)
            add_point(survey, code.items[next].address, caller, CALL_HAS_RETURNED);
    }
}

struct error *call_points_add(struct binary *binary, const struct symbol *function,
                              call_point_list *points)
{
    uint16_t machine = binary->image->machine;
    if ((machine != EM_X86_64 && machine != EM_AARCH64) || machine != arch_native_machine())
        return error_new("only the calls of this machine's 64-bit programs can be timed");
    if (!instruction_takes_probe(binary->image, function->address))
        return error_new("the kernel cannot probe its first instruction");
    SCOPED(survey)
    struct survey survey = {
        .binary = binary, .tables = tables_create(binary), .entry = function, .points = points};
    add_point(&survey, function->address, function, CALL_ENTERS);
    vector_push(&survey.watched, function);
    for (size_t i = 0; i < survey.watched.count; i++)
        TRY(watch_exits(&survey, survey.watched.items[i]));
    if (survey.may_leave)
        watch_callers(&survey);
    return survey.can_return || survey.may_leave ? NULL : error_new("it never returns");
}
