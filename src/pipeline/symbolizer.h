/* Turns addresses into the named frames of a profile. Each distinct one is named once. */
#pragma once

#include "pipeline/code_registry.h"
#include "pipeline/late_names.h"
#include "profile/profile.h"
#include "runtime/jit_clock.h"

/** What the name of generated code depends on besides its address. */
struct code_context {
    int32_t pid;
    const struct maps *maps;
    uint64_t time_ns;
};

/** The frame that a site in generated code had last. */
struct generated_frame {
    uint64_t source; /* the id of its symbol, the key of its late name, or 0 */
    frame_id frame;
    bool is_waiting;
};

/** Set the first three fields, and leave the rest zero. */
struct symbolizer {
    struct profile *profile;
    struct code_registry *registry;
    struct late_names *late_names; /* NULL where names cannot follow their frames */
    VECTOR(frame_id) by_site;
    VECTOR(module_id) by_binary;
    struct map by_kernel_address, noted_binaries, functions_by_symbol;
    VECTOR(struct generated_frame) generated_by_site;
    struct jit_clock clock;
};

/** Forget all ids, after the profile or the sites have started afresh. It stays usable. */
void symbolizer_deinit(struct symbolizer *symbolizer);
module_id symbolizer_module(struct symbolizer *symbolizer, const struct binary *binary);
/** For symbolizer_site() alone. */
frame_id symbolizer_name_site(struct symbolizer *symbolizer, site_id id,
                              const struct code_context *context);
/** Whether it is generated code, for which a perf map or a jitdump has a name by now. */
bool symbolizer_names_generated_site(struct symbolizer *symbolizer, site_id id,
                                     const struct code_context *context);
/** A leaf at a process address that no mapping holds. */
frame_id symbolizer_unmapped(struct symbolizer *symbolizer, uint64_t address);
frame_id symbolizer_kernel_address(struct symbolizer *symbolizer, uint64_t address, bool is_call);
/** The kernel has other code there from now on. */
void symbolizer_forget_kernel_range(struct symbolizer *symbolizer, uint64_t start, uint32_t size);

static inline frame_id symbolizer_site(struct symbolizer *symbolizer, site_id site,
                                       const struct code_context *context)
{
    if (LIKELY(site < symbolizer->by_site.count && symbolizer->by_site.items[site]))
        return symbolizer->by_site.items[site];
    return symbolizer_name_site(symbolizer, site, context);
}
