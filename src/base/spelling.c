#include "base/spelling.h"

#include "base/text.h"

#include <ctype.h>

enum { LONGEST_WORD = 63, SHORTEST_PREFIX = 3, LETTERS_FOR_AN_EDIT = 3, MAX_EDITS = 3 };

/* Letters that are added, dropped, changed or swapped. Case does not count. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;
            if (i && j) {
                bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1U;
                least = MIN(least, (size_t)edits[i - 1][j - 1] + differs);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, edits[i - 2][j - 2] + 1U);
            edits[i][j] = least;
        }
    }
    return edits[a_length][b_length];
}

void spelling_consider(struct spelling *spelling, const char *known)
{
    size_t length = strlen(spelling->typed), known_length = strlen(known);
    if (!known_length || MAX(length, known_length) > LONGEST_WORD)
        return;
    size_t distance = count_edits(spelling->typed, length, known, known_length);
    bool is_near = distance <= MIN(length / LETTERS_FOR_AN_EDIT, MAX_EDITS) ||
                   (length >= SHORTEST_PREFIX && text_starts_with(known, spelling->typed));
    if (!is_near || (spelling->closest && distance >= spelling->distance))
        return;
    free(spelling->closest);
    spelling->closest = string_copy(known);
    spelling->distance = distance;
}

char *spelling_hint(const struct spelling *spelling, const char *prefix)
{
    return spelling->closest ? string_format("did you mean '%s%s'? ", prefix, spelling->closest)
                             : string_copy("");
}

void spelling_deinit(struct spelling *spelling)
{
    free(spelling->closest);
}
