#include "runtime/v8_frame.h"

#include "runtime/v8_objects.h"
#include "unwind/arch/x86_64_decoder.h"

/* From the frame pointer. */
enum { CONTEXT_OR_TYPE = -8, CLOSURE = -16, BYTECODE = -32, BYTECODE_OFFSET = -40 };
enum { R13 = R12 + 1, X1 = 1, X26 = 26 };

static unsigned root_number(const struct arch *arch)
{
    return arch->machine == EM_AARCH64 ? X26 : R13;
}

static unsigned closure_number(const struct arch *arch)
{
    return arch->machine == EM_AARCH64 ? X1 : RDI;
}

static uint64_t register_value(const struct walk *walk, unsigned number)
{
    uint64_t value;
    return registers_get(&walk->registers, number, &value) ? value : 0;
}

static uint64_t frame_word(const struct walk *walk, int offset)
{
    const struct arch *arch = walk->input->arch;
    uint64_t address = register_value(walk, arch->fp) + offset, word;
    bool is_there = address >= walk->registers.values[arch->sp] &&
                    stack_copy_read(&walk->input->stack, address, V8_WORD, &word);
    return is_there ? word : 0;
}

struct v8_frame v8_frame_read(const struct walk *walk, bool has_frame)
{
    uint64_t closure = has_frame ? frame_word(walk, CLOSURE) : 0;
    if (!v8_is_pointer(closure) || !v8_is_pointer(v8_frame_type(walk)))
        return (struct v8_frame){.closure =
                                     register_value(walk, closure_number(walk->input->arch))};
    return (struct v8_frame){.is_of_function = true,
                             .closure = closure,
                             .bytecode = frame_word(walk, BYTECODE),
                             .bytecode_offset = frame_word(walk, BYTECODE_OFFSET)};
}

uint64_t v8_frame_type(const struct walk *walk)
{
    return frame_word(walk, CONTEXT_OR_TYPE);
}

uint64_t v8_root_register(const struct walk *walk)
{
    return register_value(walk, root_number(walk->input->arch));
}

uint64_t v8_kept_registers(const struct arch *arch)
{
    return UINT64_C(1) << root_number(arch) | UINT64_C(1) << closure_number(arch);
}
