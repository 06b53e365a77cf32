/* Libraries that are mapped straight from a zip archive, as Android maps them from an APK. */
#pragma once

#include "elf/image.h"

/** Between the path of an archive and that of a member. */
#define APK_SEPARATOR "!/"

/** The ELF member that holds @p file_offset of the archive, or NULL. The caller frees @p name. */
struct image *apk_open_at(const char *path, uint64_t file_offset, char **name);
/** The ELF member @p name, or NULL. @p file_offset is that of a mapping of it, or 0. */
struct image *apk_open_named(const char *path, const char *name, uint64_t file_offset);
