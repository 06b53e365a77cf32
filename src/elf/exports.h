/* Finds a symbol of any type by its name. */
#pragma once

#include "elf/image.h"

/** The ELF address of a symbol that @p image defines and exports, or 0. It takes a hash lookup. */
uint64_t image_find_export(struct image *image, const char *name);
/** The same, or else that of a symbol in its symtab, which is searched from end to end. */
uint64_t image_find_symbol(struct image *image, const char *name);
