/* How a script that started Sonde in the background learns that sampling has begun. */
#pragma once

#include "cli/options.h"

struct readiness {
    int fd;           /* 0 for none */
    const char *path; /* or NULL */
};

/** For a group whose settings are a struct readiness. */
extern const struct option_spec readiness_options[];

/** Write a line to the descriptor and close it, and create the file. */
void readiness_announce(const struct readiness *readiness);
