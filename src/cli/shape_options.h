/* The options that shape stacks, for the readers and for `top`. */
#pragma once

#include "cli/options.h"
#include "profile/shaper.h"

/* clang-format off */
/** Rows for a table whose settings hold a struct shape_settings at @p at. */
#define SHAPE_OPTIONS(at)                                                                          \
    {"no-kernel", 0, NULL, option_flag, (at) + offsetof(struct shape_settings, no_kernel),         \
     "charge the kernel's frames to the code that entered it", .section = SECTION_SHAPING},        \
    {"hide", 0, "GLOB", option_text_each, (at) + offsetof(struct shape_settings, hidden),          \
     "charge these functions to their callers"},                                                   \
    {"only-module", 0, "GLOB", option_text_each, (at) + offsetof(struct shape_settings, modules),  \
     "charge each sample to its deepest frame in these modules"},                                  \
    {"exclude-symbol", 0, "GLOB", option_text_each,                                                \
     (at) + offsetof(struct shape_settings, excluded), "leave out stacks through this function"},  \
    {"max-depth", 0, "N", option_positive, (at) + offsetof(struct shape_settings, max_depth),      \
     "keep the outermost N frames, which get the cost of the rest"}
/* clang-format on */
