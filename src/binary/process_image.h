/* An ELF image put together from the memory of a process, for a file that cannot be opened. */
#pragma once

#include "elf/image.h"

/**
 * The image of the file @p path, of which @p pid has a mapping at @p start; or NULL. It has what
 * the loader needs, which includes unwind tables and dynamic symbols, but no sections.
 */
struct image *process_image_read(int32_t pid, uint64_t start, const char *path, uint64_t inode);
