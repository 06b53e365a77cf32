/*
 * Text that a program has copied to other memory at the same addresses, as a rule to get huge
 * pages. The kernel then reports anonymous code. Each page goes back to its file once it has been
 * read, and found to have the file's bytes.
 */
#pragma once

#include "binary/store.h"
#include "process/proc_gate.h"
#include "process/processes.h"

/** Call before @p mapping is inserted. What one from /proc has replaced is not known. */
void moved_text_note_mapping(struct process *process, const struct mapping *mapping,
                             bool is_from_proc);

static inline bool moved_text_is_due(const struct process *process, uint64_t time_ns)
{
    return process->moved_text.checks_left && time_ns >= process->moved_text.next_check_ns;
}

/** Give back to their files the pages that prove to be theirs, and list those in @p restored. */
void moved_text_check(struct task *task, uint64_t time_ns, struct proc_gate *gate,
                      struct binary_store *store, struct maps *restored);
