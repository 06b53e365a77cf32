#include "cli/view/top_view.h"

#include "base/text.h"
#include "profile/short_names.h"

enum { MODULE_WIDTH = 20 };

static const char keys_text[] =
    "Up, Down, k, j    choose a function; also Page Up, Page Down, Home and End\n"
    "Enter, Right      show its callers\n"
    "a                 annotate it: its hottest lines and its instructions\n"
    "/                 list only what has some text in its name or module\n"
    "Esc, Left         go back, or end the search\n"
    "s                 order by self or by total\n"
    "Tab               show the next event\n"
    "Space             pause\n"
    "z                 forget all samples\n"
    "q                 quit";

static void choice_clear(struct top_choice *choice)
{
    free(MOVE(choice->label));
    free(MOVE(choice->module));
}

static void forget(struct top_view *view)
{
    vector_each (event, &view->events)
        recent_deinit(&event->recent);
}

static void drop_text(struct top_view *view)
{
    vector_each (line, &view->text)
        free(*line);
    vector_free(&view->text);
    view->first_text_line = 0;
}

void top_view_show_text(struct top_view *view, const char *text)
{
    drop_text(view);
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        vector_push(&view->text, text_clean(line, TEXT_FOR_TERMINAL));
}

void top_view_deinit(struct top_view *view)
{
    drop_text(view);
    buffer_deinit(&view->search);
    forget(view);
    vector_each (event, &view->events)
        free(event->name);
    vector_each (choice, &view->path)
        choice_clear(choice);
    choice_clear(&view->cursor);
    vector_free(&view->events);
    vector_free(&view->path);
}

static struct top_event *event_called(struct top_view *view, const char *name)
{
    vector_each (event, &view->events) {
        if (strcmp(event->name, name) == 0)
            return event;
    }
    vector_push(&view->events, (struct top_event){.name = string_copy(name)});
    return &view->events.items[view->events.count - 1];
}

void top_view_update(struct top_view *view, const struct tally *tally, struct names *names,
                     double seconds, double factor)
{
    if (view->is_paused)
        return;
    vector_each (event, &view->events) {
        recent_fade(&event->recent, factor);
        event->samples_a_second = 0;
    }
    SCOPED(measures) struct measures measures = tally_measures(tally, false);
    vector_each (measure, &measures) {
        struct top_event *event = event_called(view, measure->name);
        recent_add(&event->recent, tally, measure, names);
        event->samples_a_second = measure->total.samples / seconds;
    }
}

static const struct top_choice *callee_shown(const struct top_view *view)
{
    return view->path.count ? &view->path.items[view->path.count - 1] : NULL;
}

/* By the name that is shown: a parameter's type would match far too much. */
static recent_rows rows_found(struct top_view *view, recent_rows rows)
{
    const char *search = buffer_text(&view->search);
    if (!*search)
        return rows;
    size_t count = 0;
    vector_each (row, &rows) {
        OWNED_MEMORY char *name =
            view->has_full_names ? string_copy(row->label) : name_in_form(row->label, NAME_BARE);
        if (strcasestr(name, search) || strcasestr(row->module, search))
            rows.items[count++] = *row;
    }
    rows.count = count;
    return rows;
}

static recent_rows rows_shown(struct top_view *view)
{
    if (!view->events.count)
        return (recent_rows){0};
    const struct recent *recent = &view->events.items[view->event].recent;
    const struct top_choice *callee = callee_shown(view);
    return callee ? recent_callers(recent, callee->label, callee->module)
                  : rows_found(view, recent_functions(recent, view->by_total));
}

static size_t cursor_row(const struct top_view *view, const recent_rows *rows)
{
    for (size_t at = 0; view->cursor.label && at < rows->count; at++) {
        if (strcmp(rows->items[at].label, view->cursor.label) == 0 &&
            strcmp(rows->items[at].module, view->cursor.module) == 0)
            return at;
    }
    return 0;
}

/* False if there are no rows. */
static bool move_cursor(struct top_view *view, int64_t step)
{
    OWNED_VECTOR recent_rows rows = rows_shown(view);
    if (!rows.count)
        return false;
    int64_t wanted = (int64_t)cursor_row(view, &rows) + step;
    const struct recent_row *row = &rows.items[MIN(MAX(wanted, 0), (int64_t)rows.count - 1)];
    choice_clear(&view->cursor);
    if (wanted >= 0)
        view->cursor = (struct top_choice){.label = string_copy(row->label),
                                           .module = string_copy(row->module)};
    return true;
}

const struct top_choice *top_view_choice(struct top_view *view)
{
    return !view->text.count && move_cursor(view, 0) ? &view->cursor : NULL;
}

void top_view_type(struct top_view *view, char letter)
{
    struct buffer *search = &view->search;
    if (letter != '\b')
        vector_push(search, letter);
    else
        while (search->count && (search->items[--search->count] & 0xc0) == 0x80)
            continue; /* The byte is not a character's first. */
}

static void begin_search(struct top_view *view)
{
    vector_each (choice, &view->path)
        choice_clear(choice);
    choice_clear(&view->cursor);
    view->path.count = view->search.count = 0;
    view->is_typing = true;
}

static void act_on_text(struct top_view *view, enum top_action action, int64_t step)
{
    int64_t last = view->text.count - MIN(view->text.count, view->page_rows + TOP_HEADING_LINES);
    view->first_text_line = MIN(MAX((int64_t)view->first_text_line + step, 0), last);
    if (action == TOP_BACK || action == TOP_HELP)
        drop_text(view);
}

static void show_callers(struct top_view *view)
{
    if (!move_cursor(view, 0))
        return;
    vector_push(&view->path, view->cursor);
    view->cursor = (struct top_choice){0};
}

static void go_back(struct top_view *view)
{
    choice_clear(&view->cursor);
    if (view->path.count)
        view->cursor = view->path.items[--view->path.count];
    else
        view->search.count = 0;
    view->is_typing = false;
}

void top_view_act(struct top_view *view, enum top_action action)
{
    /* The cursor's function may be far down the other list. */
    if (action == TOP_ORDER || action == TOP_NEXT_EVENT)
        choice_clear(&view->cursor);
    int64_t page = view->page_rows;
    const int64_t steps[TOP_QUIT + 1] = {
        [TOP_UP] = -1,          [TOP_DOWN] = 1,          [TOP_PAGE_UP] = -page,
        [TOP_PAGE_DOWN] = page, [TOP_FIRST] = INT32_MIN, [TOP_LAST] = INT32_MAX};
    if (view->text.count && action != TOP_RESET)
        act_on_text(view, action, steps[action]);
    else if (steps[action])
        move_cursor(view, steps[action]);
    else if (action == TOP_SEARCH)
        begin_search(view);
    else if (action == TOP_HELP)
        top_view_show_text(view, keys_text);
    else if (action == TOP_CALLERS && view->is_typing)
        view->is_typing = false;
    else if (action == TOP_CALLERS)
        show_callers(view);
    else if (action == TOP_BACK)
        go_back(view);
    else if (action == TOP_ORDER)
        view->by_total = !view->by_total;
    else if (action == TOP_NEXT_EVENT && view->events.count)
        view->event = (view->event + 1) % view->events.count;
    else if (action == TOP_PAUSE)
        view->is_paused = !view->is_paused;
    else if (action == TOP_RESET)
        forget(view);
}

static char *status_line(const struct top_view *view, const char *trust)
{
    if (!view->events.count)
        return string_copy("Waiting for samples");
    const struct top_event *event = &view->events.items[view->event];
    OWNED_MEMORY char *name = text_clean(event->name, TEXT_FOR_TERMINAL);
    OWNED_MEMORY char *position =
        string_format(" (%zu of %zu)", view->event + 1, view->events.count);
    return string_format("%s%s%s: %.0f samples/s, %s", view->is_paused ? "PAUSED  " : "", name,
                         view->events.count > 1 ? position : "", event->samples_a_second, trust);
}

static char *title_line(struct top_view *view, size_t row_count, struct short_names *names)
{
    const struct top_choice *callee = callee_shown(view);
    OWNED_MEMORY char *search = text_clean(buffer_text(&view->search), TEXT_FOR_TERMINAL);
    if (!callee && (*search || view->is_typing))
        return string_format("Functions with '%s', by %s", search,
                             view->by_total ? "total" : "self");
    if (!callee)
        return string_format("Functions, by %s", view->by_total ? "total" : "self");
    return string_format(row_count ? "Callers of %s" : "No caller is known of %s",
                         short_names_get(names, callee->label));
}

static struct top_page text_page(struct top_view *view, size_t max_rows)
{
    struct top_page page = {.cursor_line = SIZE_MAX};
    view->page_rows = max_rows;
    for (size_t at = view->first_text_line;
         at < view->text.count && page.lines.count < max_rows + TOP_HEADING_LINES; at++)
        vector_push(&page.lines, string_copy(view->text.items[at]));
    return page;
}

struct top_page top_view_page(struct top_view *view, const char *trust, size_t max_rows)
{
    if (view->text.count)
        return text_page(view, max_rows);
    OWNED_VECTOR recent_rows rows = rows_shown(view);
    size_t cursor = cursor_row(view, &rows);
    view->page_rows = max_rows = MAX(max_rows, 1);
    view->first_row = MIN(view->first_row, MIN(cursor, rows.count - MIN(rows.count, max_rows)));
    if (cursor - view->first_row >= max_rows)
        view->first_row = cursor + 1 - max_rows;

    SCOPED(short_names) struct short_names names = {0};
    for (size_t at = 0; !view->has_full_names && at < rows.count; at++)
        short_names_add(&names, rows.items[at].label);
    if (!view->has_full_names && callee_shown(view))
        short_names_add(&names, callee_shown(view)->label);

    struct top_page page = {.cursor_line = TOP_HEADING_LINES + cursor - view->first_row};
    vector_push(&page.lines, status_line(view, trust));
    vector_push(&page.lines, title_line(view, rows.count, &names));
    vector_push(&page.lines, string_format("%7s %7s  %-*s  %s", "Self", "Total", MODULE_WIDTH,
                                           "Module", view->path.count ? "Caller" : "Function"));
    for (size_t at = view->first_row; at < rows.count && at - view->first_row < max_rows; at++) {
        const struct recent_row *row = &rows.items[at];
        OWNED_MEMORY char *cut = string_format("%.*s", MODULE_WIDTH, row->module);
        OWNED_MEMORY char *module = text_clean(cut, TEXT_FOR_TERMINAL);
        vector_push(&page.lines, string_format("%6.2f%% %6.2f%%  %-*s  %s", row->self_percent,
                                               row->total_percent, MODULE_WIDTH, module,
                                               short_names_get(&names, row->label)));
    }
    return page;
}

void top_page_deinit(struct top_page *page)
{
    vector_each (line, &page->lines)
        free(*line);
    vector_free(&page->lines);
}
