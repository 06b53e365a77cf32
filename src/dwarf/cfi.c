/* Runs an entry's instructions up to an address. */
#include "dwarf/cfi.h"

#include <dwarf.h>

enum { MAX_REMEMBERED = 8, PRIMARY_OPCODE = 0xc0, PRIMARY_OPERAND = 0x3f };

struct machine {
    const struct cfi_table *table;
    const struct fde *fde;
    struct cursor code;
    uint64_t location;
    struct cfi_row *row;
    struct cfi_row initial;
    struct cfi_row remembered[MAX_REMEMBERED];
    size_t depth;
};

static int32_t narrow(struct machine *machine, int64_t offset)
{
    if (offset != (int32_t)offset)
        cursor_fail(&machine->code);
    return (int32_t)offset;
}

static int32_t read_scaled(struct machine *machine, bool is_signed)
{
    return narrow(machine,
                  cursor_leb(&machine->code, is_signed) * (uint64_t)machine->fde->data_alignment);
}

static uint8_t read_base(struct machine *machine)
{
    uint64_t number = cursor_uleb(&machine->code);
    return MIN(number, CFI_REGISTERS);
}

static struct cfi_rule read_expression(struct machine *machine, enum cfi_how how)
{
    struct span bytes = cursor_take(&machine->code, cursor_uleb(&machine->code));
    return (struct cfi_rule){
        .how = how, .offset = narrow(machine, bytes.size), .expression = bytes.bytes};
}

static struct cfi_rule read_register_rule(struct machine *machine, uint8_t opcode, uint64_t number)
{
    switch (opcode) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return (struct cfi_rule){.how = CFI_AT_OFFSET,
                                 .offset =
                                     read_scaled(machine, opcode == DW_CFA_offset_extended_sf)};
    case DW_CFA_GNU_negative_offset_extended:
        return (struct cfi_rule){.how = CFI_AT_OFFSET,
                                 .offset = narrow(machine, -(int64_t)read_scaled(machine, false))};
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return (struct cfi_rule){.how = CFI_IS_OFFSET,
                                 .offset = read_scaled(machine, opcode == DW_CFA_val_offset_sf)};
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        return number < CFI_REGISTERS ? machine->initial.registers[number] : (struct cfi_rule){0};
    case DW_CFA_undefined:
        return (struct cfi_rule){.how = CFI_UNDEFINED};
    case DW_CFA_same_value:
        return (struct cfi_rule){.how = CFI_SAME};
    case DW_CFA_register:
        return (struct cfi_rule){.how = CFI_IN_REGISTER, .base = read_base(machine)};
    case DW_CFA_expression:
        return read_expression(machine, CFI_AT_EXPRESSION);
    case DW_CFA_val_expression:
        return read_expression(machine, CFI_IS_EXPRESSION);
    default:
        cursor_fail(&machine->code);
        return (struct cfi_rule){0};
    }
}

static void set_register(struct machine *machine, uint8_t opcode, uint64_t number)
{
    struct cfi_rule rule = read_register_rule(machine, opcode, number);
    if (number < CFI_REGISTERS)
        machine->row->registers[number] = rule;
}

static void set_cfa(struct machine *machine, uint8_t opcode)
{
    struct cfi_rule *cfa = &machine->row->cfa;
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
        opcode == DW_CFA_def_cfa_register) {
        /* After an expression, assemblers mean the offset that held before it. */
        cfa->how = CFI_IN_REGISTER;
        cfa->base = read_base(machine);
        cfa->offset = machine->row->cfa_offset;
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        machine->row->cfa_offset = narrow(machine, cursor_uleb(&machine->code));
    else if (opcode != DW_CFA_def_cfa_register)
        machine->row->cfa_offset = read_scaled(machine, true);
    if (cfa->how == CFI_IN_REGISTER)
        cfa->offset = machine->row->cfa_offset;
}

static void run_extended(struct machine *machine, uint8_t opcode)
{
    struct cursor *code = &machine->code;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* Every return address is stripped of its signature. */
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(code);
        break;
    case DW_CFA_set_loc:
        machine->location = cfi_read_pointer(code, machine->fde->pointer_encoding,
                                             &machine->table->section, machine->table->word_size);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location +=
            cursor_uint(code, 1 << (opcode - DW_CFA_advance_loc1)) * machine->fde->code_alignment;
        break;
    case DW_CFA_remember_state:
        if (machine->depth == MAX_REMEMBERED)
            cursor_fail(code);
        else
            machine->remembered[machine->depth++] = *machine->row;
        break;
    case DW_CFA_restore_state:
        if (machine->depth)
            *machine->row = machine->remembered[--machine->depth];
        else
            cursor_fail(code);
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        set_cfa(machine, opcode);
        break;
    case DW_CFA_def_cfa_expression:
        machine->row->cfa = read_expression(machine, CFI_IS_EXPRESSION);
        break;
    default:
        set_register(machine, opcode, cursor_uleb(code));
    }
}

static bool run(struct machine *machine, struct span instructions, uint64_t address)
{
    machine->code = cursor_over(instructions);
    while (machine->code.left && machine->location <= address) {
        uint8_t opcode = cursor_u8(&machine->code);
        if ((opcode & PRIMARY_OPCODE) == DW_CFA_advance_loc)
            machine->location += (opcode & PRIMARY_OPERAND) * machine->fde->code_alignment;
        else if (opcode & PRIMARY_OPCODE)
            set_register(machine, opcode & PRIMARY_OPCODE, opcode & PRIMARY_OPERAND);
        else
            run_extended(machine, opcode);
    }
    return !machine->code.failed;
}

enum cfi_result cfi_find_row(const struct cfi_table *table, uint64_t address, struct cfi_row *row)
{
    struct fde fde;
    enum cfi_result result = fde_find(table, address, &fde);
    if (result != CFI_FOUND)
        return result;
    if (address - fde.start >= fde.size)
        return CFI_ABSENT;
    if (fde.return_register >= CFI_REGISTERS)
        return CFI_DAMAGED;
    *row = (struct cfi_row){.return_register = fde.return_register,
                            .is_signal_frame = fde.is_signal_frame,
                            .function = fde.start};

    /* Set field by field: zeroing the remembered rows would cost more than the decoding. */
    struct machine machine;
    machine.table = table;
    machine.fde = &fde;
    machine.location = fde.start;
    machine.row = row;
    machine.initial = *row;
    machine.depth = 0;
    if (!run(&machine, fde.common_instructions, address))
        return CFI_DAMAGED;
    machine.initial = *row;
    return run(&machine, fde.instructions, address) ? CFI_FOUND : CFI_DAMAGED;
}
