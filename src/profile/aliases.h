/* Recordings of other versions, and of other builds, may call one function by different aliases. */
#pragma once

#include "profile/module_pairs.h"

/** Have the @p count builds of one module agree in that, as far as their binaries are at hand. */
void aliases_equalise(const struct paired_module *builds, size_t count);
