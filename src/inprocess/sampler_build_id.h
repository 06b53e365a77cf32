/* Reads the build ids of what this process has loaded. Async-signal-safe; one caller at a time. */
#pragma once

#include "inprocess/sampler_channel.h"

/** Give @p mapping the build id of the file whose start is mapped at @p base, if it has one. */
void sampler_find_build_id(struct sampler_mapping *mapping, uint64_t base);
