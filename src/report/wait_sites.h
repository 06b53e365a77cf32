/* Where threads wait: in the kernel, in which system call, and from where in the program. */
#pragma once

#include "profile/names.h"
#include "report/tally.h"

enum { WAIT_SITE_CALLERS = 5 };

/** What is unknown is 0. */
struct wait_site {
    routine_id kernel;      /* the innermost function outside the scheduler */
    routine_id system_call; /* the function that is the kernel's entry for it */
    /* The function of a system library that the program called, and the program's, leaf first. */
    routine_id callers[WAIT_SITE_CALLERS];
};

struct wait_site_row {
    struct wait_site site;
    struct weight weight;
};

typedef VECTOR(struct wait_site_row) wait_site_rows;

struct wait_site wait_site_of(const struct profile *profile, struct names *names, stack_id stack);
/** Its name without the kernel's prefix, or "". */
const char *wait_site_system_call(struct names *names, const struct wait_site *site);
/**
 * Append a stack as one line, leaf first. Of the kernel's frames it has only the system call and,
 * with @p is_wait, the function that waits.
 */
void wait_put_stack(const struct profile *profile, struct names *names, stack_id stack,
                    bool is_wait, struct buffer *out);
/** Heaviest first. The caller frees the vector. */
wait_site_rows wait_sites_build(const struct tally *tally, const struct measure *measure,
                                struct names *names);
