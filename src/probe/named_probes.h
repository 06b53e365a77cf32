/*
 * Uprobes that are tracepoints in tracefs. Only such a probe can be inherited, and so trap in the
 * targets and their descendants alone: for an event of the uprobe PMU, the kernel would read the
 * file's name from the memory of a target that forks, and fail its fork().
 *
 * The breakpoints belong to the events' descriptors. The names do not, so a small process waits for
 * Sonde's end, and removes them if Sonde has not.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct named_probes;

/** It also removes the names that a Sonde has left which was killed together with that process. */
MUST_CHECK struct error *named_probes_create(struct named_probes **out);
/** Close the events first. */
void named_probes_destroy(struct named_probes *probes);
DEFINE_OWNED(named_probes)

/** Offsets are in the file at @p path. That of the @p semaphore is 0 for none. */
MUST_CHECK struct error *named_probes_add(struct named_probes *probes, const char *path,
                                          uint64_t offset, uint64_t semaphore, uint64_t *id);
