/*
 * Whole stacks that an eBPF program copies in their samples' interrupts, where the kernel's own
 * copy falls short. The thread that drains the rings uses it, and it never blocks.
 */
#pragma once

#include "perf/record.h"

struct bpf_stacks_settings {
    size_t kernel_copy_bytes; /* what the events ask for */
    size_t cpu_count;
};

struct bpf_stacks;

/** NULL if this user, kernel or build has no eBPF for it. */
struct bpf_stacks *bpf_stacks_create(const struct bpf_stacks_settings *settings);
void bpf_stacks_destroy(struct bpf_stacks *stacks);

/** Before the event is inherited. One that takes no such program, as a tracepoint, goes without. */
void bpf_stacks_attach(const struct bpf_stacks *stacks, int event_fd);
int bpf_stacks_program_fd(const struct bpf_stacks *stacks);
/** Readable when the rings should be drained. */
int bpf_stacks_fd(const struct bpf_stacks *stacks);
/** Call it before each drain of the rings. */
void bpf_stacks_refresh(struct bpf_stacks *stacks);
/**
 * If there is a whole stack for @p sample, which is at @p position of its ring, put that in place
 * of the kernel's copy, with a lease.
 */
void bpf_stacks_extend(struct bpf_stacks *stacks, struct record *sample, uint64_t position);
