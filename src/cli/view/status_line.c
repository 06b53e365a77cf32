#include "cli/view/status_line.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/*
 * The line goes below the cursor, which then returns to where the command left it. "Index" and
 * "up" first make room at the bottom of the screen without changing the column.
 */
#define BELOW_CURSOR(text) "\033D\033[A\0337\033[B\r" text "\033[K\0338"

static bool is_terminal_free(void)
{
    struct termios modes;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    /* Editors and shells turn line editing off. */
    return (foreground < 0 || foreground == getpgrp()) && tcgetattr(STDERR_FILENO, &modes) == 0 &&
           (modes.c_lflag & ICANON);
}

bool status_line_show(const char *text)
{
    struct winsize size = {0};
    if (!is_terminal_free())
        return false;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, BELOW_CURSOR("%.*s"), size.ws_col ? size.ws_col - 1 : 79, text);
    return true;
}

void status_line_clear(void)
{
    if (is_terminal_free())
        fputs("\033[J", stderr);
}
