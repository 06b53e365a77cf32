/* Command lines that processes rewrite, as servers do. The kernel does not report that. */
#pragma once

#include "pipeline/admission.h"

/** Whether to look at the title of @p process again, now that it has a sample. */
static inline bool title_is_due(const struct process *process, uint64_t now_ns)
{
    return now_ns >= process->title_due_ns;
}

/** Read the command line again, unless too many were just read. True if it has changed. */
bool title_refresh(struct admission *admission, struct process *process, uint64_t now_ns);
