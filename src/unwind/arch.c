#include "unwind/arch.h"

#include <fnmatch.h>

uint16_t arch_machine_named(const char *name)
{
    static const struct {
        const char *pattern;
        uint16_t machine;
    } names[] = {{"x86_64", EM_X86_64},   {"i?86", EM_386},      {"x86", EM_386},
                 {"aarch64", EM_AARCH64}, {"arm64", EM_AARCH64}, {"arm*", EM_ARM}};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (fnmatch(names[i].pattern, name, 0) == 0)
            return names[i].machine;
    return EM_NONE;
}

uint16_t arch_native_machine(void)
{
#if defined(__x86_64__)
    return EM_X86_64;
#elif defined(__i386__)
    return EM_386;
#elif defined(__aarch64__)
    return EM_AARCH64;
#elif defined(__arm__)
    return EM_ARM;
#else
    return EM_NONE;
#endif
}

void arch_read_perf_registers(const struct arch *arch, uint64_t mask, struct span values,
                              struct registers *out)
{
    struct cursor cursor = cursor_over(values);
    /* A 64-bit kernel can leave anything in the upper halves of a 32-bit process's registers. */
    uint64_t word_mask = arch->word_size == 4 ? UINT32_MAX : UINT64_MAX;
    out->known = 0;
    for (; mask && cursor.left; mask &= mask - 1) {
        unsigned bit = __builtin_ctzll(mask);
        uint64_t value = cursor_u64(&cursor);
        if (bit < arch->perf_register_count && arch->perf_registers[bit] >= 0)
            registers_set(out, arch->perf_registers[bit], value & word_mask);
    }
    /* On its way into a signal handler, the pc has the Thumb bit of the handler's address. */
    uint64_t pc;
    if (arch->machine == EM_ARM && registers_get(out, arch->pc, &pc))
        registers_set(out, arch->pc, pc & ~UINT64_C(1));
}
