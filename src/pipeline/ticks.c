#include "pipeline/ticks.h"

#include "base/text.h"
#include "unwind/arch_table.h"

/* The code with which each architecture enters an interrupt, in the kernel's several ages. */
static bool is_entry_name(const char *name)
{
    static const char *const names[] = {"asm_common_interrupt",
                                        "asm_fred_entrypoint_kernel",
                                        "asm_fred_entrypoint_user",
                                        "exc_xen_hypervisor_callback",
                                        "apic_timer_interrupt",
                                        "el1h_64_irq",
                                        "el0t_64_irq",
                                        "el0t_32_irq",
                                        "el1_irq",
                                        "el0_irq_naked",
                                        "__irq_svc",
                                        "__irq_usr"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return text_starts_with(name, "asm_sysvec_");
}

static bool is_entry(struct ticks *ticks, struct kernel_symbols *kernel, uint64_t address)
{
    uint64_t known = map_get(&ticks->is_entry_by_address, address);
    if (!known) {
        known = 1 + is_entry_name(kernel_symbols_find(kernel, address).symbol ?: "");
        map_set(&ticks->is_entry_by_address, address, known);
    }
    return known - 1;
}

static uint64_t user_pc(const struct record *sample, struct span user_chain)
{
    struct cursor chain = cursor_over(user_chain);
    const struct arch *arch = arch_of_process(arch_native_machine(), sample->sample.is_32_bit);
    if (chain.left || !arch)
        return cursor_u64(&chain);
    struct registers registers = {0};
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &registers);
    return registers.values[arch->pc];
}

void ticks_leave_interrupt(struct ticks *ticks, struct kernel_symbols *kernel,
                           struct record *sample)
{
    struct record_chain chain = record_split_chain(sample);
    for (struct cursor rest = cursor_over(chain.kernel); rest.left;) {
        if (!is_entry(ticks, kernel, record_call_address(sample, cursor_u64(&rest))))
            continue;
        struct span *whole = &sample->parts[PART_CHAIN];
        *whole = span_from(*whole, rest.at - whole->bytes);
        sample->in_kernel = rest.left;
        sample->sample.ip = rest.left ? cursor_u64(&rest) : user_pc(sample, chain.user);
        return;
    }
}

void ticks_deinit(struct ticks *ticks)
{
    map_deinit(&ticks->is_entry_by_address);
}
