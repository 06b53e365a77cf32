/* What `top` shows, as lines of text, and what its keys do to that. It knows no terminal. */
#pragma once

#include "report/recent.h"

enum top_action {
    TOP_NOTHING,
    TOP_UP,
    TOP_DOWN,
    TOP_PAGE_UP,
    TOP_PAGE_DOWN,
    TOP_FIRST,
    TOP_LAST,
    TOP_CALLERS,
    TOP_BACK,
    TOP_ORDER,
    TOP_NEXT_EVENT,
    TOP_PAUSE,
    TOP_RESET,
    TOP_SEARCH,
    TOP_ANNOTATE, /* for the caller, who has the samples */
    TOP_HELP,
    TOP_QUIT,
};

struct top_event {
    char *name;
    struct recent recent;
    double samples_a_second;
};

/** A function by name, since rows change places. Zero is none. */
struct top_choice {
    char *label, *module;
};

/** Zero shows nothing yet. */
struct top_view {
    VECTOR(struct top_event) events;
    size_t event;
    VECTOR(struct top_choice) path; /* the callers of its last function are shown */
    struct top_choice cursor;       /* none stays on the first row */
    size_t first_row, page_rows;
    struct buffer search; /* only functions with this in their name or module are listed */
    bool is_typing;       /* that */
    VECTOR(char *) text;  /* lines that are shown in place of the table */
    size_t first_text_line;
    bool by_total, is_paused, has_full_names;
};

enum { TOP_HEADING_LINES = 3 };

/** The heading, and then rows. The text is safe for a terminal. */
struct top_page {
    VECTOR(char *) lines;
    size_t cursor_line; /* SIZE_MAX for text, which has no heading either */
};

/** Let time pass, which fades all by @p factor, and add what was sampled in it. */
void top_view_update(struct top_view *view, const struct tally *tally, struct names *names,
                     double seconds, double factor);
void top_view_act(struct top_view *view, enum top_action action);
/** While `is_typing`: add a byte to the search or, for '\b', take a character off. */
void top_view_type(struct top_view *view, char letter);
/** The function under the cursor, or NULL. Valid until the next action. */
const struct top_choice *top_view_choice(struct top_view *view);
/** Show @p text until the user goes back. */
void top_view_show_text(struct top_view *view, const char *text);
void top_view_deinit(struct top_view *view);

/** @p trust is for the heading. */
struct top_page top_view_page(struct top_view *view, const char *trust, size_t max_rows);
void top_page_deinit(struct top_page *page);
