#include "unwind/arch_table.h"

const struct arch *arch_of_process(uint16_t kernel_machine, bool is_32_bit)
{
    switch (kernel_machine) {
    case EM_X86_64:
        return is_32_bit ? &arch_i386 : &arch_x86_64;
    case EM_AARCH64:
        return is_32_bit ? &arch_arm : &arch_aarch64;
    case EM_386:
        return &arch_i386;
    case EM_ARM:
        return &arch_arm;
    default:
        return NULL;
    }
}
