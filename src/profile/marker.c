#include "profile/marker.h"

static const char *marker_name(marker_id marker)
{
    if (marker == MARKER_CUT)
        return "cut";
    return marker == STOP_JOINED ? "inferred callers" : stop_name(marker);
}

void marker_put_label(marker_id marker, struct buffer *out)
{
    buffer_put_format(out, "[%s]", marker_name(marker));
}

const char *marker_meaning(marker_id marker)
{
    return marker == MARKER_CUT ? "these stacks lack their outer frames" : stop_meaning(marker);
}

marker_id marker_parse(struct span label)
{
    if (label.size < 3 || label.bytes[0] != '[' || label.bytes[label.size - 1] != ']')
        return MARKER_COUNT;
    size_t length = label.size - 2;
    for (marker_id marker = 0; marker < MARKER_COUNT; marker++) {
        const char *name = marker_name(marker);
        if (strlen(name) == length && memcmp(name, label.bytes + 1, length) == 0)
            return marker;
    }
    return MARKER_COUNT;
}
