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
    bool by_total, is_paused, has_full_names;
};

enum { TOP_HEADING_LINES = 3 };

/** The heading, and then rows. The text is safe for a terminal. */
struct top_page {
    VECTOR(char *) lines;
    size_t cursor_line;
};

/** Let time pass, which fades all by @p factor, and add what was sampled in it. */
void top_view_update(struct top_view *view, const struct tally *tally, struct names *names,
                     double seconds, double factor);
void top_view_act(struct top_view *view, enum top_action action);
void top_view_deinit(struct top_view *view);

/** @p trust is for the heading. */
struct top_page top_view_page(struct top_view *view, const char *trust, size_t max_rows);
void top_page_deinit(struct top_page *page);
