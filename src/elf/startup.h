/* Names for the C runtime's start-up and exit code, where they were stripped. */
#pragma once

#include "elf/symbols.h"

/** Add _init and _fini, and on x86-64 the functions of GCC's crtbegin.o. */
void startup_add_symbols(struct image *image, struct symbols *out);
