/* Names the methods of one process by its dex files, so that each is one function however it runs.
 */
#pragma once

#include "runtime/art_entries.h"
#include "runtime/runtime_reader.h"

struct art_methods {
    const struct runtime_process *process;
    struct art_entries dex_files;
    struct map by_symbol; /* of compiled code, while `dex_files` is of `generation` */
    uint32_t generation;
};

struct art_position {
    managed_function_id function; /* 0 if it is in doubt */
    uint32_t line : 31;
    uint32_t is_at_start : 1;
};

void art_methods_init(struct art_methods *methods, const struct runtime_process *process,
                      uint64_t descriptor);
void art_methods_deinit(struct art_methods *methods);
/** Where an interpreter was whose instruction had the address @p dex_pc at @p time_ns. */
struct art_position art_methods_find_bytecode(struct art_methods *methods, uint64_t dex_pc,
                                              uint64_t time_ns);
/** The function of compiled code. @p module is for one that no single dex file defines. */
managed_function_id art_methods_find_symbol(struct art_methods *methods, const char *symbol,
                                            const char *module, uint64_t time_ns);
