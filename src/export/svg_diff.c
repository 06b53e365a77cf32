#include "export/flame.h"
#include "export/svg.h"
#include "profile/marker.h"

#include <math.h>

enum {
    GREY = 0xe2e5eb,
    PALE_RED = 0xf9d3cd,
    RED = 0xf07a6a,
    PALE_BLUE = 0xcfe1fa,
    BLUE = 0x6ea6f2
};

/* The colour is at its strongest for a change by a factor of two. */
static struct flame_paint paint_of(const struct change_estimate *change)
{
    if (!change->is_significant)
        return (struct flame_paint){.colour = GREY};
    double strength =
        MIN(2 * fabs(change->after - change->before) / MAX(change->after, change->before), 1);
    return (struct flame_paint){.colour = change->after > change->before
                                              ? flame_blend(PALE_RED, RED, strength)
                                              : flame_blend(PALE_BLUE, BLUE, strength)};
}

static char *describe(const struct diff *diff, const struct change_estimate *change)
{
    struct diff_texts texts = diff_texts_of(diff, change);
    return string_format("%s to %s: %s, from %s to %s%s", texts.before, texts.after, texts.change,
                         texts.low, texts.high, change->is_significant ? "" : ", within noise");
}

void svg_write_diff(const struct diff *diff, const char *title, FILE *out)
{
    SCOPED(flame) struct flame flame = {0};
    flame_add_key(&flame, "grew", (struct flame_paint){.colour = RED});
    flame_add_key(&flame, "shrank", (struct flame_paint){.colour = BLUE});
    flame_add_key(&flame, "within noise", (struct flame_paint){.colour = GREY});
    flame_add_key(&flame, "cut stack", (struct flame_paint){.style = FLAME_CUT});
    vector_each (path, &diff->paths) {
        OWNED_MEMORY char *detail = describe(diff, &path->growth.estimate);
        struct flame_paint paint = paint_of(&path->growth.estimate);
        /* The boxes within it show the change. */
        if (marker_parse((struct span){(const uint8_t *)path->name, strlen(path->name)}) ==
            MARKER_CUT)
            paint.style = FLAME_CUT;
        flame_add(&flame, path->depth, path->width, path->name, detail, paint);
    }
    OWNED_MEMORY char *subtitle = string_format(
        "The change in the cost of %s%s. Widths are the mean of both sides' shares, so code that "
        "is gone shows.",
        diff->event, diff->settings.is_absolute ? "" : ", in percent of the whole before");
    flame_write(&flame, title, subtitle, out);
}
