/* Rows and functions of x86-64 code without unwind tables, derived from its instructions. */
#pragma once

#include "base/arena.h"
#include "dwarf/cfi.h"
#include "unwind/arch/x86_64_callees.h"

struct code_range {
    uint64_t start, end;
};

/** What has been worked out of one binary. Any thread may use it. */
struct x86_code {
    struct x86_callees callees;
    pthread_mutex_t lock; /* for what follows */
    struct map gaps;      /* by their start */
    struct map starts;    /* whether a function starts at an address */
    struct arena expressions;
};

void x86_code_init(struct x86_code *code, struct binary *binary);
void x86_code_deinit(struct x86_code *code);

/**
 * The row for a site in @p gap, which is all of a stretch without tables. It lasts as long as
 * @p code. What it finds is a return address only if it follows a call.
 */
bool x86_derive_row(struct x86_code *code, struct code_range gap, uint64_t address, bool is_call,
                    struct cfi_row *row);
/** The same in Go's assembly, which may switch stacks. It has no row where the old one is lost. */
bool x86_derive_go_row(struct x86_code *code, struct code_range function, uint64_t address,
                       bool is_call, struct cfi_row *row);
/** How far the CFA is above the stack pointer at a site, if that is always the same; or 0. */
uint32_t x86_frame_size(struct x86_code *code, struct code_range function, uint64_t address,
                        bool is_call);
/** Where the function that holds @p address starts, or 0. */
uint64_t x86_function_start(struct x86_code *code, struct code_range gap, uint64_t address);
/** Where the function that starts at @p start ends, without the padding after it. */
uint64_t x86_function_end(struct x86_code *code, struct code_range gap, uint64_t start);
/** glibc ends the tables of clone before its system call, after which both threads test rax. */
bool x86_is_after_clone(const struct image *image, uint64_t address);
