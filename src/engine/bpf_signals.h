/*
 * An eBPF program with which one event serves both the kernel's samples and the sampler's. A thread
 * then pays for one timer, and gets no signal under a seccomp filter, however that was installed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bpf_signals;

/**
 * For the threads on the roster of the sampler at @p library_path. Other samples go on to the
 * program @p next_program_fd, or -1. NULL if this user, kernel or build has no eBPF for it.
 */
struct bpf_signals *bpf_signals_create(const char *library_path, uint32_t roster_key,
                                       int next_program_fd);
void bpf_signals_destroy(struct bpf_signals *signals);
/** Before the event is inherited. */
bool bpf_signals_attach(const struct bpf_signals *signals, int event_fd);
