/* Gives frames back the addresses that they had in their processes, by following the mappings. */
#pragma once

#include "profile/profile.h"
#include "unwind/maps.h"

/** Set the first field, and leave the rest zero. */
struct perf_addresses {
    const struct profile *profile;
    struct map maps_by_pid;
    VECTOR(struct binary *) stand_ins; /* by module: what its mappings point to */
    VECTOR(size_t) hints;              /* by module: the index of the mapping that last served */
};

void perf_addresses_apply(struct perf_addresses *addresses, const struct change *change);
/** The mappings of @p pid. Valid for as long as @p addresses. */
struct maps *perf_addresses_of_process(struct perf_addresses *addresses, int32_t pid);
/** A caller's is its return address. 0 if its module is not mapped. */
uint64_t perf_addresses_of_frame(struct perf_addresses *addresses, const struct maps *maps,
                                 frame_id frame);
void perf_addresses_deinit(struct perf_addresses *addresses);

/** Whether it has a name but no address, as in folded stacks. One in the kernel is made up. */
bool function_has_no_address(const struct profile *profile, function_id function);
uint64_t function_made_up_address(function_id function);
enum { MADE_UP_FUNCTION_SIZE = 4 };
