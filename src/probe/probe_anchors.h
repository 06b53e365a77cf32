/*
 * Keeps inherited probes in the targets' descendants, before Linux 6.12.
 *
 * At a switch between two tasks that have inherited the same events, the kernel swaps those, but
 * each event still vouches for the memory of its first task. When one of the two exits, the other
 * so loses its breakpoints. An anchor is an idle event of a process's own, which vouches for it.
 */
#pragma once

#include "base/map.h"
#include "perf/event.h"

/** Zero is empty. */
struct probe_anchors {
    struct map fds_by_pid;
};

/** For each probe among the @p events. */
void probe_anchors_add(struct probe_anchors *anchors, const struct event_list *events, int32_t pid);
void probe_anchors_remove(struct probe_anchors *anchors, int32_t pid);
void probe_anchors_deinit(struct probe_anchors *anchors);
