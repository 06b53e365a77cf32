/* What the unwinder must know of a CPU. Each CPU's file defines one of these. */
#pragma once

#include "unwind/state.h"

struct binary;
struct code_range;
struct site;
struct tables;
struct unwind_input;
struct walk;

/** An instruction that sets a register from another, or from the memory that another points to. */
struct register_move {
    uint8_t to, from; /* DWARF numbers */
    bool loads;
};

struct arch {
    uint16_t machine; /* EM_* */
    uint8_t word_size;
    uint8_t pc, sp, fp; /* DWARF numbers */
    uint8_t lr;         /* the link register, or 0 where a call pushes its return address */
    uint64_t preserved; /* with a link register: those that a callee must restore, one bit each */
    /* What to ask of PERF_SAMPLE_REGS_USER, and for each of its bits the DWARF number or -1. */
    uint64_t perf_register_mask;
    const int8_t *perf_registers;
    uint8_t perf_register_count;

    /** Optional: make up the row of code that is known by its form, such as a PLT stub. */
    bool (*describe)(struct binary *binary, uint64_t address, bool is_call, struct cfi_row *row);
    /** Optional, for tables that do not have the last word: in place of tables_find_row(). */
    enum cfi_result (*find_row)(struct tables *tables, uint64_t address, bool is_call,
                                struct cfi_row *row);
    /** Without a link register: the row of a Go function that has moved sp by @p frame_size. */
    void (*describe_go)(int32_t frame_size, struct cfi_row *row);
    /** Optional: a row from the instructions of a Go @p function whose frame sizes do not do. */
    bool (*derive_go)(struct tables *tables, const struct code_range *function, uint64_t address,
                      bool is_call, struct cfi_row *row);
    /** For any other code without tables: step to the caller if there is proof of one. */
    bool (*step_without_tables)(struct walk *walk, const struct site *site);
    /** Whether a call instruction ends at the ELF address @p address. */
    bool (*follows_call)(const struct image *image, uint64_t address);
    /** Optional: the target of a direct call that ends there, or 0. */
    uint64_t (*direct_call_target)(const struct image *image, uint64_t address);
    /** Whether @p code, at the ELF address @p address, may begin with a move. Any offset will do.
     */
    bool (*decode_move)(struct span code, uint64_t address, struct register_move *move);
    /** Optional: whether @p address is the return address that makecontext() makes up. */
    bool (*ends_coroutine)(const struct image *image, uint64_t address);
    /** For a CFA expression that reads outside the copy: find the CFA otherwise. May be NULL. */
    bool (*find_lost_cfa)(const struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa);
    /** Optional: whether this is a new thread, still in the code that it shares with its parent. */
    bool (*is_new_thread)(const struct unwind_input *input);
    /** Optional: the bits of a return address that are the address. */
    uint64_t (*address_mask)(const struct unwind_input *input);
};

extern const struct arch arch_x86_64, arch_i386, arch_aarch64, arch_arm;

/** The ELF machine for a name such as `uname -m` gives, or 0. */
uint16_t arch_machine_named(const char *name);
/** The ELF machine that Sonde was built for. */
uint16_t arch_native_machine(void);
/** Convert the registers of a sample: one 64-bit value for each bit of @p mask. */
void arch_read_perf_registers(const struct arch *arch, uint64_t mask, struct span values,
                              struct registers *out);
