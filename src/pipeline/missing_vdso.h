/* The vDSO of a process that does not share Sonde's own: a 32-bit one, or another machine's. */
#pragma once

#include "pipeline/code_registry.h"
#include "process/processes.h"

/** Zero has looked for none yet. */
struct missing_vdsos {
    struct map substitutes; /* by the id of a binary without an image; itself, if none was found */
};

/** In the mappings of @p task's process, put a binary with an image in place of @p missing. */
bool missing_vdso_replace(struct missing_vdsos *known, struct code_registry *registry,
                          struct task *task, struct binary *missing);
void missing_vdsos_deinit(struct missing_vdsos *known);
