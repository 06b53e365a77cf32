#include "profile/folded_escape.h"

#include "profile/marker.h"

bool folded_needs_escape(struct span first_frame)
{
    static const char *const starts[] = {"#", "//", " ", "\xef\xbb\xbf"};
    /* So that a name which only looks escaped comes back too. */
    while (span_starts_with(first_frame, "\\", 1))
        first_frame = span_from(first_frame, 1);
    for (size_t i = 0; i < ARRAY_COUNT(starts); i++)
        if (span_starts_with(first_frame, starts[i], strlen(starts[i])))
            return true;
    marker_id marker = marker_parse(first_frame);
    return (first_frame.size && first_frame.bytes[first_frame.size - 1] == ' ') ||
           (marker != MARKER_COUNT && marker != STOP_UNKNOWN);
}

bool folded_is_escaped(struct span first_frame)
{
    return span_starts_with(first_frame, "\\", 1) && folded_needs_escape(first_frame);
}
