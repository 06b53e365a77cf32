/* Files from the debuginfod servers in DEBUGINFOD_URLS. */
#pragma once

#include "elf/image.h"

enum download_kind { DOWNLOAD_EXECUTABLE, DOWNLOAD_DEBUG_FILE };

/**
 * The verified file of @p id, from the client's cache or a server; or NULL. The library is loaded
 * only where the variable is set. Static builds download nothing.
 */
struct image *download_image(const struct build_id *id, enum download_kind kind);
bool download_is_wanted(void);
/** Why DEBUGINFOD_URLS is set in vain, or NULL. */
const char *download_obstacle(void);
