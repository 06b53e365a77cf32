/* The vDSO of a process that does not share Sonde's own: a 32-bit one, or another machine's. */
#pragma once

#include "pipeline/code_registry.h"
#include "process/processes.h"

/** Zero has looked for none yet. */
struct missing_vdsos {
    struct map substitutes; /* by the id of a mapped binary, and a word size */
};

/** Give the process of @p task the vDSO for @p word_size, with an image if there is any. */
void missing_vdso_replace(struct missing_vdsos *known, struct code_registry *registry,
                          struct task *task, uint8_t word_size);
void missing_vdsos_deinit(struct missing_vdsos *known);
