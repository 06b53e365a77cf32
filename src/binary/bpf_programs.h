/* The functions of the running kernel's BPF programs. kallsyms does not say where they end. */
#pragma once

#include "binary/ksymbols.h"

#define BPF_PROGRAM_PREFIX "bpf_prog_"

enum { BPF_TAGGED_PREFIX_LENGTH = sizeof BPF_PROGRAM_PREFIX "0123456789abcdef" - 1 };

/** Zero knows none yet. */
struct bpf_programs {
    /* Named as in kallsyms, but only a program's main function has a name after its tag, cut. */
    struct ksymbols functions;
    uint32_t last_id;
};

/** Add those that were loaded since the last call. False if the kernel does not tell. */
bool bpf_programs_update(struct bpf_programs *programs);
void bpf_programs_deinit(struct bpf_programs *programs);
