/* The terminal of `top`, on standard input and output. There is one, used by one thread. */
#pragma once

#include "base/error.h"
#include "cli/view/top_view.h"

struct top_screen;

/** Take the terminal over. It is given back by top_screen_destroy(), and on a fatal signal. */
MUST_CHECK struct error *top_screen_create(struct top_screen **out);
void top_screen_destroy(struct top_screen *screen);
DEFINE_OWNED(top_screen)

/* While it is taken over: */

/** False if no key waits. A change of size counts as a key that does nothing, as does one that goes
 * into the search of @p view. */
bool top_screen_next_action(struct top_view *view, enum top_action *action);
void top_screen_draw(struct top_view *view, const char *trust);
