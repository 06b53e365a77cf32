/* Applies a scope to live processes, whose command lines must be caught while they last. */
#pragma once

#include "process/proc_gate.h"
#include "process/processes.h"

struct admission_settings {
    const struct scope *scope; /* NULL to take all */
    bool has_kernel_frames;
    /* They are not read as programs start: for brief ones that is most of the cost. */
    bool skips_cmdlines;
    uint64_t proc_timeout_ms; /* 0 for no limit */
};

struct admission {
    struct admission_settings settings;
    struct proc_gate gate; /* for all that reads a process's memory map or command line */
    struct map additional;
    uint64_t next_title_ns; /* see title_refresh() */
};

void admission_init(struct admission *admission, const struct admission_settings *settings);
void admission_deinit(struct admission *admission);
/** Judge a process, unless its verdict stands. */
bool admission_admits(struct admission *admission, struct process *process);

/** Take the command line from /proc, unless that now shows another program. */
void admission_read_cmdline(struct admission *admission, struct process *process);
/** The command line with spaces between its words. The caller frees it. */
char *admission_cmdline_text(const struct process *process);
