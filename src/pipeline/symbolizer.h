/* Turns addresses into the named frames of a profile. Each distinct one is named once. */
#pragma once

#include "kernel/record.h"
#include "pipeline/code_registry.h"
#include "pipeline/late_names.h"
#include "process/processes.h"
#include "profile/profile.h"

struct symbolizer {
    struct profile *profile;
    struct code_registry *registry;
    struct late_names *late_names; /* NULL where names cannot follow their frames */
    VECTOR(frame_id) by_site;
    VECTOR(module_id) by_binary;
    struct map by_kernel_address, noted_binaries, functions_by_symbol;
    bool has_clock, has_monotonic_times;
    uint64_t monotonic_bias;
};

/** Forget all ids, after the profile or the sites have started afresh. It stays usable. */
void symbolizer_deinit(struct symbolizer *symbolizer);
module_id symbolizer_module(struct symbolizer *symbolizer, const struct binary *binary);
/** For symbolizer_site() alone. @p process and @p sample are for code whose name depends on them.
 */
frame_id symbolizer_name_site(struct symbolizer *symbolizer, uint32_t id,
                              const struct process *process, const struct record *sample);
/** A frame at a process address, from a recorded call chain. It need not be mapped. */
frame_id symbolizer_address(struct symbolizer *symbolizer, uint64_t address, bool is_call,
                            const struct process *process, const struct record *sample);
frame_id symbolizer_kernel_address(struct symbolizer *symbolizer, uint64_t address, bool is_call);

static inline frame_id symbolizer_site(struct symbolizer *symbolizer, uint32_t site,
                                       const struct process *process, const struct record *sample)
{
    if (LIKELY(site < symbolizer->by_site.count && symbolizer->by_site.items[site]))
        return symbolizer->by_site.items[site];
    return symbolizer_name_site(symbolizer, site, process, sample);
}
