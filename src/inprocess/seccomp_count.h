/* How many seccomp filters a process has. Sonde and its libraries must count alike. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The number in an environment variable has this fixed width, so that it can change in place. */
#define SECCOMP_COUNT_FORMAT "%04u"
enum { SECCOMP_COUNT_DIGITS = 4 };

/** It makes only calls that the loader has made. Before Linux 5.9 it gives the mode instead. */
static inline unsigned seccomp_count_filters_in(const char *status_path)
{
    int fd = open(status_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    char block[2048], line[32];
    unsigned count = 0;
    size_t length = 0;
    for (ssize_t size; (size = read(fd, block, sizeof block)) > 0;) {
        for (ssize_t i = 0; i < size; i++) {
            if (block[i] != '\n') {
                line[length] = block[i];
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = 0;
            length = 0;
            if (strncmp(line, "Seccomp:", 8) == 0 || strncmp(line, "Seccomp_filters:", 16) == 0)
                count = strtoul(strchr(line, ':') + 1, NULL, 10);
        }
    }
    close(fd);
    return count;
}

static inline unsigned seccomp_count_filters(void)
{
    return seccomp_count_filters_in("/proc/thread-self/status");
}
