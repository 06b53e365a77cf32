/* What the kernel does not report of a process: a command line that it rewrites, and its rank. */
#pragma once

#include "pipeline/admission.h"

/** Whether to look at the title of @p process again, now that it has a sample. */
static inline bool title_is_due(const struct process *process, uint64_t now_ns)
{
    return now_ns >= process->title_due_ns;
}

/** Read the command line again, unless too many were just read. True if it has changed. */
bool title_refresh(struct admission *admission, struct process *process, uint64_t now_ns);
/** For a process that has mapped @p path: if that is an MPI library, read the rank. */
void title_note_mapping(struct admission *admission, struct process *process, const char *path);
