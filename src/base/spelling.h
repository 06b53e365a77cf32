/* What a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/** Set `typed`, and leave the rest zero. */
struct spelling {
    const char *typed;
    char *closest; /* or NULL */
    size_t distance;
};

/** Take @p known if it is near to what was typed, and nearer than all before it. */
void spelling_consider(struct spelling *spelling, const char *known);
/** "did you mean 'WORD'? " with @p prefix before the word, or "". A new string. */
char *spelling_hint(const struct spelling *spelling, const char *prefix);
void spelling_deinit(struct spelling *spelling);
