/* Flame graphs as SVG without a script, so that they show wherever an image does. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

#include <stdio.h>

/** A box that takes less of the width than this cannot be seen, and is not worth adding. */
#define FLAME_MIN_WIDTH 0.0004

enum flame_style { FLAME_PLAIN, FLAME_INLINED, FLAME_CUT };

struct flame_paint {
    uint32_t colour; /* 0xRRGGBB */
    enum flame_style style;
};

struct flame_box {
    size_t depth;
    double start, width; /* as parts of the whole */
    string_id name, detail;
    struct flame_paint paint;
};

struct flame_key {
    string_id name;
    struct flame_paint paint;
};

/** Zero is an empty graph. Any text is safe in it. */
struct flame {
    VECTOR(struct flame_box) boxes;
    VECTOR(struct flame_key) legend;
    VECTOR(double) next_starts; /* by depth */
    struct strings texts;
};

/** Add boxes depth first, from one root of depth 0. @p detail follows the name in a tooltip. */
void flame_add(struct flame *flame, size_t depth, double width, const char *name,
               const char *detail, struct flame_paint paint);
void flame_add_key(struct flame *flame, const char *name, struct flame_paint paint);
void flame_write(const struct flame *flame, const char *title, const char *subtitle, FILE *out);
void flame_deinit(struct flame *flame);

/** The colour that is @p part of the way from @p from to @p to. */
uint32_t flame_blend(uint32_t from, uint32_t to, double part);
