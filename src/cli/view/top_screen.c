#include "cli/view/top_screen.h"

#include "cli/cli.h"

#ifdef SONDE_STATIC

struct error *top_screen_create(struct top_screen **out __attribute__((unused)))
{
    return error_new("this static build has no full-screen view: use --stdio");
}

void top_screen_destroy(struct top_screen *screen __attribute__((unused)))
{
}

bool top_screen_next_action(struct top_view *view __attribute__((unused)),
                            enum top_action *action __attribute__((unused)))
{
    return false;
}

void top_screen_draw(struct top_view *view __attribute__((unused)),
                     const char *trust __attribute__((unused)))
{
}

#else

#include "base/exit_hook.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <locale.h>
#include <signal.h>
#include <wchar.h>

enum { ESCAPE = 27, DELETE = 127, ESCAPE_DELAY_MS = 25, MAX_KEYS = 4 };

struct top_screen {
    SCREEN *terminal;
    struct exit_hook exit_hook;
};

static const int keys[TOP_QUIT + 1][MAX_KEYS] = {
    [TOP_UP] = {KEY_UP, 'k'},
    [TOP_DOWN] = {KEY_DOWN, 'j'},
    [TOP_PAGE_UP] = {KEY_PPAGE},
    [TOP_PAGE_DOWN] = {KEY_NPAGE},
    [TOP_FIRST] = {KEY_HOME, 'g'},
    [TOP_LAST] = {KEY_END, 'G'},
    [TOP_CALLERS] = {'\n', KEY_ENTER, KEY_RIGHT},
    [TOP_BACK] = {ESCAPE, KEY_LEFT, KEY_BACKSPACE, DELETE},
    [TOP_ORDER] = {'s'},
    [TOP_NEXT_EVENT] = {'\t'},
    [TOP_PAUSE] = {' '},
    [TOP_RESET] = {'z'},
    [TOP_SEARCH] = {'/'},
    [TOP_ANNOTATE] = {'a'},
    [TOP_HELP] = {'?', 'h'},
    [TOP_QUIT] = {'q', 'Q'},
};

static void restore(void *context __attribute__((unused)))
{
    endwin();
}

static void restore_and_die(int number)
{
    restore(NULL);
    raise(number);
}

static void on_fatal_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGQUIT, SIGABRT, SIGSEGV};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND}, earlier;
    /* One that is ignored is left to the command. */
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &earlier) == 0 && earlier.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

struct error *top_screen_create(struct top_screen **out)
{
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal || !tigetstr("cup")) {
        if (terminal)
            top_screen_destroy(
                memory_copy(&(struct top_screen){.terminal = terminal}, sizeof **out));
        return error_new("cannot draw on the terminal type '%s': set TERM, or use --stdio",
                         getenv("TERM") ?: "");
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    on_fatal_signals(restore_and_die);
    *out = memory_copy(&(struct top_screen){.terminal = terminal}, sizeof **out);
    exit_hook_add(&(*out)->exit_hook, restore, NULL);
    return NULL;
}

void top_screen_destroy(struct top_screen *screen)
{
    if (!screen)
        return;
    on_fatal_signals(SIG_DFL);
    exit_hook_remove(&screen->exit_hook);
    endwin();
    delscreen(screen->terminal);
    free(screen);
}

bool top_screen_next_action(struct top_view *view, enum top_action *action)
{
    int key = getch();
    *action = TOP_NOTHING;
    bool erases = key == KEY_BACKSPACE || key == DELETE || key == '\b';
    if (view->is_typing && (erases || (key >= ' ' && key <= UINT8_MAX))) {
        top_view_type(view, (char)(erases ? '\b' : key));
        return true;
    }
    for (enum top_action candidate = 0; key > 0 && candidate <= TOP_QUIT; candidate++) {
        for (size_t i = 0; i < MAX_KEYS; i++) {
            if (keys[candidate][i] == key)
                *action = candidate;
        }
    }
    return key != ERR;
}

/* By columns, since curses would carry a long line over to the next. */
static void draw_line(int line, const char *text, attr_t style)
{
    attrset(style);
    mvhline(line, 0, ' ' | style, COLS);
    mbstate_t state = {0};
    size_t left = strlen(text);
    for (int column = 0; left;) {
        wchar_t character;
        size_t length = mbrtowc(&character, text, left, &state);
        bool is_valid = length <= left;
        if (!is_valid || wcwidth(character) < 0)
            character = L'?';
        column += wcwidth(character);
        if (column > COLS)
            break;
        addnwstr(&character, 1);
        text += is_valid ? length : 1;
        left -= is_valid ? length : 1;
    }
}

static const char *help_line(const struct top_view *view)
{
    if (view->text.count)
        return "Up, Down scroll  Esc back  q quit";
    return view->is_typing
               ? "Type a part of a name  Enter keep  Esc cancel"
               : "Enter callers  a annotate  / search  Esc back  s order  ? all keys  q quit";
}

void top_screen_draw(struct top_view *view, const char *trust)
{
    int rows = MAX(LINES - TOP_HEADING_LINES - 1, 1);
    SCOPED(top_page) struct top_page page = top_view_page(view, trust, rows);
    erase();
    for (size_t line = 0; line < page.lines.count && line < (size_t)LINES; line++)
        draw_line(line, page.lines.items[line],
                  view->text.count                ? A_NORMAL
                  : line == page.cursor_line      ? A_REVERSE
                  : line == TOP_HEADING_LINES - 1 ? A_UNDERLINE
                  : line == 1                     ? A_BOLD
                                                  : A_NORMAL);
    if (LINES > TOP_HEADING_LINES + 1)
        draw_line(LINES - 1, help_line(view), A_DIM);
    refresh();
}

#endif
