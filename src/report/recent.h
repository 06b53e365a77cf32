/*
 * What has been hot lately: weights of functions and of their callers, which fade with time. It
 * owns its names, so it outlives a profile's segments, and it drops what has faded away.
 */
#pragma once

#include "profile/names.h"
#include "report/tally.h"

struct recent_function {
    string_id label, module; /* both safe for a terminal; the latter is a file name */
};

struct recent_key {
    struct recent_function function;
    struct recent_function callee; /* if not zero, only the stacks in which it calls this */
};

struct recent_weight {
    double self, total; /* in periods */
    double samples;     /* behind `total` */
    size_t last_stack;  /* so that recursion counts once */
};

/** Zero is empty. */
struct recent {
    struct strings strings;
    ROW_SET(struct recent_key) keys;
    VECTOR(struct recent_weight) weights; /* by key */
    double whole;
    size_t stacks;
};

struct recent_row {
    const char *label, *module; /* valid until the next fading */
    double self_percent, total_percent;
};

typedef VECTOR(struct recent_row) recent_rows;

/** Multiply all by @p factor, and forget what is left of less than a fraction of a sample. */
void recent_fade(struct recent *recent, double factor);
void recent_add(struct recent *recent, const struct tally *tally, const struct measure *measure,
                struct names *names);
/** All functions, heaviest first. */
recent_rows recent_functions(const struct recent *recent, bool by_total);
/** The direct callers of one, with shares of its total; `self` is where it was the leaf. */
recent_rows recent_callers(const struct recent *recent, const char *label, const char *module);
void recent_deinit(struct recent *recent);
