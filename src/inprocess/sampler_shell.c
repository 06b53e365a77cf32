/*
 * system() and popen() start their shell unseen, with the environment as it is. For Python's sake,
 * that shell is told to become another, which has the sampler.
 */
#include "inprocess/interpose.h"
#include "inprocess/sampler_exec.h"

#include <alloca.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only there is Python read. On i386, dlsym() can give a popen() of another ABI. */
#if __SIZEOF_POINTER__ == 8

#define KEEP_PRELOAD "LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}\""
#define RUN_SHELL " exec " _PATH_BSHELL " -c "

/* A longer command is passed on as it is: the caller's stack may be small. */
enum { MAX_WRAPPED_BYTES = 32768 };

struct wrapping {
    const char *command, *library, *channel;
    size_t size; /* 0 where the command stays as it is */
};

DEFINE_NEXT(system)
DEFINE_NEXT(popen)

/* It makes at most four bytes of one. */
static char *put_quoted(char *to, const char *text)
{
    for (*to++ = '\''; *text; text++) {
        if (*text == '\'')
            to = stpcpy(to, "'\\'");
        *to++ = *text;
    }
    return stpcpy(to, "'");
}

static struct wrapping plan_wrapping(const char *command)
{
    struct wrapping plan = {command};
    /* Whether the shell takes a leading sign for an option is up to libc. */
    if (!command || strchr("-+", *command) ||
        !sampler_settings_for(_PATH_BSHELL, &plan.library, &plan.channel))
        return plan;
    size_t size = 4 * (strlen(command) + strlen(plan.library)) + strlen(plan.channel) +
                  sizeof KEEP_PRELOAD "'' " RUN_SHELL "'' sh";
    plan.size = size <= MAX_WRAPPED_BYTES ? size : 0;
    return plan;
}

static const char *wrap(const struct wrapping *plan, char *out)
{
    char *to = put_quoted(stpcpy(out, KEEP_PRELOAD), plan->library);
    to = stpcpy(stpcpy(stpcpy(to, " "), plan->channel), RUN_SHELL);
    stpcpy(put_quoted(to, plan->command), " sh");
    return out;
}

INTERPOSE(int, system, const char *command)
{
    struct wrapping plan = plan_wrapping(command);
    return next_system()(plan.size ? wrap(&plan, alloca(plan.size)) : command);
}

INTERPOSE(FILE *, popen, const char *command, const char *mode)
{
    struct wrapping plan = plan_wrapping(command);
    return next_popen()(plan.size ? wrap(&plan, alloca(plan.size)) : command, mode);
}

#endif
