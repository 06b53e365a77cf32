/* The directory of the cache's entries: where it is, whether to trust it, and its size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/** How the name of every entry ends. No other file is ever removed. */
#define CACHE_SUFFIX ".sonde-cache"

/** Whether the file is this user's, and nobody else may write it. */
bool cache_is_private(const struct stat *status);
/** A descriptor of the directory, or -1 where this user has none that is private. */
int cache_directory_open(bool creates);
/** Remove the entries that were used longest ago, until the rest fit in @p max_size bytes. */
void cache_directory_evict(int directory, uint64_t max_size);
