/* Turns addresses into the named frames of a profile. Each distinct one is named once. */
#pragma once

#include "kernel/record.h"
#include "pipeline/code_registry.h"
#include "pipeline/late_names.h"
#include "process/processes.h"
#include "profile/profile.h"

struct framer {
    struct profile *profile;
    struct knowledge *knowledge;
    struct late_names *late_names; /* NULL where names cannot follow their frames */
    VECTOR(frame_id) by_site;
    VECTOR(module_id) by_binary;
    struct map by_kernel_address, noted_binaries, functions_by_symbol;
    bool has_clock, has_monotonic_times;
    uint64_t monotonic_bias;
};

/** Forget all ids, after the profile or the sites have started afresh. It stays usable. */
void framer_deinit(struct framer *framer);
module_id framer_module(struct framer *framer, const struct binary *binary);
/** For framer_site() alone. @p process and @p sample are for code whose name depends on them. */
frame_id framer_name_site(struct framer *framer, uint32_t id, const struct process *process,
                          const struct record *sample);
/** A frame at a process address, from a recorded call chain. It need not be mapped. */
frame_id framer_address(struct framer *framer, uint64_t address, bool is_call,
                        const struct process *process, const struct record *sample);
frame_id framer_kernel_address(struct framer *framer, uint64_t address, bool is_call);

static inline frame_id framer_site(struct framer *framer, uint32_t site,
                                   const struct process *process, const struct record *sample)
{
    if (LIKELY(site < framer->by_site.count && framer->by_site.items[site]))
        return framer->by_site.items[site];
    return framer_name_site(framer, site, process, sample);
}
