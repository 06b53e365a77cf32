/* What the unwinder must know of a CPU. Each CPU's file defines one of these. */
#pragma once

#include "unwind/state.h"

struct binary;
struct site;
struct walk;

struct arch {
    uint16_t machine; /* EM_* */
    uint8_t word_size;
    uint8_t pc, sp, fp; /* DWARF numbers */
    /* What to ask of PERF_SAMPLE_REGS_USER, and for each of its bits the DWARF number or -1. */
    uint64_t perf_register_mask;
    const int8_t *perf_registers;
    uint8_t perf_register_count;

    /** For code without tables that is known by its form, such as a PLT stub: make up its row. */
    bool (*describe)(struct binary *binary, uint64_t address, bool is_call, struct cfi_row *row);
    /** The row of a Go function that has moved the stack pointer by @p frame_size. */
    void (*describe_go)(int32_t frame_size, struct cfi_row *row);
    /** For any other code without tables: step to the caller if there is proof of one. */
    bool (*step_without_tables)(struct walk *walk, const struct site *site);
    /** Whether a call instruction ends at the ELF address @p address. */
    bool (*follows_call)(const struct image *image, uint64_t address);
    /** For a CFA expression that reads outside the copy: find the CFA otherwise. May be NULL. */
    bool (*find_lost_cfa)(const struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa);
};

extern const struct arch arch_x86_64;

/** The ELF machine for a name such as `uname -m` gives, or 0. */
uint16_t arch_machine_named(const char *name);
/** The ELF machine that Sonde was built for. */
uint16_t arch_native_machine(void);
/** The architecture of a process under a kernel for @p kernel_machine, or NULL. */
const struct arch *arch_of_process(uint16_t kernel_machine, bool is_32_bit);
/** Convert the registers of a sample: one 64-bit value for each bit of @p mask. */
void arch_read_perf_registers(const struct arch *arch, uint64_t mask, struct span values,
                              struct registers *out);
