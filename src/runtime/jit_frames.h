/*
 * The unwind tables of a jitdump, in the form that the unwinder takes: each function that has one
 * is a binary of its own, in mappings that are laid over the process's.
 */
#pragma once

#include "binary/store.h"
#include "runtime/jit_table.h"
#include "unwind/maps.h"

/** Zero is empty. */
struct jit_frames {
    struct maps maps;
    size_t symbol_count; /* how many of the jitdump's have been added */
    size_t table_count;
};

/**
 * Add the next symbol, with the @p record of its table, which may be empty. Without times, code
 * that shares its addresses with other code gets no table.
 */
void jit_frames_add(struct jit_frames *frames, struct binary_store *store,
                    const struct jit_table *dump, struct span record, bool has_times);
void jit_frames_deinit(struct jit_frames *frames);
