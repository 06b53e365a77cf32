/* What this user can do on this machine, found by trying. Nothing is changed or counted. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct check {
    const char *key, *title;
    char *finding;          /* what is there, or NULL */
    struct error *obstacle; /* NULL if all is well */
};

struct checkup {
    struct check *items;
    size_t count, capacity;
};

void checkup_init(struct checkup *checkup);
void checkup_deinit(struct checkup *checkup);
