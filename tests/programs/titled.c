/*
 * titled SECONDS WORD [TITLE...]   spins, and again under each title
 * titled SECONDS family            three generations print their pids, spin for a byte, and say so
 */
#include "spin.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int run_family(double seconds)
{
    for (int generation = 0; dprintf(1, "%d\n", getpid()) && generation < 2 && !fork();)
        generation++;
    char byte;
    if (read(0, &byte, 1) == 1)
        spin_here(seconds);
    dprintf(1, "done\n");
    /* Until the input ends. A read would take another's byte. */
    poll(&(struct pollfd){0}, 1, -1);
    wait(NULL);
    return 0;
}

int main(int argc, char **argv)
{
    double seconds = atof(argv[1]);
    if (strcmp(argv[2], "family") == 0)
        return run_family(seconds);
    char *titles[8], *room = argv[0];
    size_t size = strchr(argv[argc - 1], 0) - room;
    for (int i = 3; i < argc; i++)
        titles[i - 3] = strdup(argv[i]);
    if (argc == 3)
        spin_here(seconds);
    for (int i = 3; i < argc; i++) {
        strncpy(room, titles[i - 3], size);
        /* By the clock too, as the recorder looks at a title by that. */
        spin_here(seconds / 2);
        usleep(700 * 1000);
        spin_here(seconds / 2);
    }
    /* A late recorder still finds the command line. */
    usleep(300 * 1000);
}
