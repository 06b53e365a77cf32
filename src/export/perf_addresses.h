/*
 * Gives frames back the addresses that they had in their processes, by following the mappings.
 * The kernel's addresses are secret, so its frames get made-up ones.
 */
#pragma once

#include "profile/names.h"
#include "unwind/maps.h"

/** Set the first two fields, and leave the rest zero. */
struct perf_addresses {
    const struct profile *profile;
    struct names *names;
    module_id kernel; /* the first image that was met: a perf.data can map only one */
    struct map maps_by_pid;
    VECTOR(struct binary *) stand_ins; /* by module: what its mappings point to */
    VECTOR(uint64_t) hints;            /* by module: the start of the mapping that last served */
};

void perf_addresses_apply(struct perf_addresses *addresses, const struct change *change);
/** The mappings of @p pid. Valid for as long as @p addresses. */
struct maps *perf_addresses_of_process(struct perf_addresses *addresses, int32_t pid);
/** A caller's is its return address. 0 if its module is not mapped. */
uint64_t perf_addresses_of_frame(struct perf_addresses *addresses, const struct maps *maps,
                                 frame_id frame);
/** The other way: turn @p address into its module's own. Both are 0 if it is not mapped. */
module_id perf_addresses_locate(const struct maps *maps, uint64_t *address);
void perf_addresses_deinit(struct perf_addresses *addresses);

/** Frames with a name but no address, as in folded stacks, count as the kernel's. */
bool perf_addresses_is_kernel(const struct profile *profile, frame_id frame);
/** Whether such a frame is at @p offset from MADE_UP_KERNEL_START. Otherwise it has its routine's.
 */
bool perf_addresses_in_image(struct perf_addresses *addresses, frame_id frame, uint64_t *offset);
routine_id perf_addresses_routine(const struct perf_addresses *addresses, frame_id frame);
uint64_t perf_addresses_of_routine(routine_id routine);

/* perf moves the symbols to where the file says that _text was, as it does after a reboot. */
#define MADE_UP_KERNEL_START UINT64_C(0xfffffff800000000)
enum { MADE_UP_FUNCTION_SIZE = 4 };
