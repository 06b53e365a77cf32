/* Whether asking the kernel for build ids in mapping records is safe for other recorders. */
#pragma once

#include <stdbool.h>

/**
 * Many kernels since 5.12 leave the flag for a build id set in the record that they go on to give
 * to the next event, whose reader then takes a device and an inode for one. Fixes are backported,
 * so this tries it on Sonde itself. False also where it cannot tell.
 */
bool build_ids_spare_others(void);
