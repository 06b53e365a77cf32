/* The vDSO of a process that does not share Sonde's own: a 32-bit one, or another machine's. */
#pragma once

#include "pipeline/code_registry.h"
#include "process/processes.h"

/** Zero has looked for none yet. */
struct missing_vdsos {
    struct map substitutes; /* by the id of a binary without an image; itself, if none was found */
};

/** Give the process of @p task, which lacks a vDSO with an image, one if there is any. */
void missing_vdso_replace(struct missing_vdsos *known, struct code_registry *registry,
                          struct task *task);
void missing_vdsos_deinit(struct missing_vdsos *known);
