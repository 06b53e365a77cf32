/* Arm CPUs by their kind. */
#pragma once

#include "os/cpus.h"

/**
 * The online CPUs whose id starts with one of @p prefixes. An id is the implementer and the part,
 * the variant and the revision, in hexadecimal, as in "41d05-2-0" or Perfetto's "41d0520". Other
 * CPUs than Arm's have none.
 */
MUST_CHECK struct error *cpus_with_ids(const char *const *prefixes, size_t count, struct cpus *out);
