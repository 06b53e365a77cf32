/* How often each instruction of the sampled functions ran: counted, or estimated from time. */
#pragma once

#include "export/code_samples.h"

enum transfer {
    TRANSFER_NONE,
    TRANSFER_CONDITIONAL,
    TRANSFER_JUMP,
    TRANSFER_CALL,
    TRANSFER_RETURN,
};

struct counted_instruction {
    uint64_t address;
    uint64_t target;        /* 0 if there is none, or it is indirect */
    uint64_t samples;       /* without branch stacks */
    uint64_t executions;    /* comparable only with each other */
    uint64_t fall_throughs; /* with branch stacks: how often the next instruction followed */
    enum transfer transfer;
    uint8_t length;
    bool starts_block, is_target, is_padding;
};

struct counted_function {
    const struct symbol *symbol;
    VECTOR(struct counted_instruction) instructions;
};

struct code_counts {
    struct binary *binary;
    VECTOR(struct counted_function *) functions; /* by address */
    struct map by_start;
};

/** The instruction that starts at @p address, or NULL. */
struct counted_instruction *code_counts_find(const struct code_counts *counts, uint64_t address);

typedef struct error *code_counts_writer(const struct code_samples *samples,
                                         const struct code_counts *counts, struct buffer *out);

struct exporter *code_counts_exporter_create(const struct export_context *context,
                                             code_counts_writer *write);
