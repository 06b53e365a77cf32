/* Find every function that a command calls, through breakpoints that go at their first hit. */
#pragma once

#include "os/launch.h"
#include "reach/traced_mappings.h"

struct exact;

/** Take hold of a command that has not been released yet. */
MUST_CHECK struct error *exact_create(const struct launch *launch, struct exact_scope scope,
                                      struct exact **out);
/**
 * Follow the command and its descendants until it ends, @p stop_fd is readable, or the monotonic
 * time is @p deadline_ns. Those that still run are then set free, without breakpoints; after an
 * error they die when Sonde exits. Nothing else may wait for children meanwhile.
 */
MUST_CHECK struct error *exact_run(struct exact *exact, int stop_fd, uint64_t deadline_ns);
/** The binaries that had breakpoints, with their first calls. */
const struct traced_binaries *exact_binaries(const struct exact *exact);
/** Add what was found to @p coverage, as one run. */
void exact_add_run(const struct exact *exact, const char *name, struct coverage *coverage);
void exact_destroy(struct exact *exact);
DEFINE_OWNED(exact)
