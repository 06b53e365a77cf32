/*
 * Puts the sampler back into an environment that a program has built afresh for another. These run
 * in children of vfork(), so they use the stack and never the heap.
 */
#include "inprocess/sampler_exec.h"

#include "inprocess/interpose.h"
#include "inprocess/sampler_channel.h"
#include "inprocess/sampler_signals.h"

#include <alloca.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="

/* Beyond this, an environment is passed on as it is: the caller's stack may be small. */
enum { MAX_SCRATCH_BYTES = 32768 };

static char channel_setting[128];
static const char *library_path;

DEFINE_NEXT(execve)
DEFINE_NEXT(execvpe)
DEFINE_NEXT(posix_spawn)
DEFINE_NEXT(posix_spawnp)

void sampler_prepare_exec(const char *channel_name)
{
    Dl_info info;
    snprintf(channel_setting, sizeof channel_setting, SAMPLER_VARIABLE "=%s", channel_name);
    if (dladdr(channel_setting, &info))
        library_path = info.dli_fname;
}

struct survey {
    char *const *settings;
    size_t count;
    const char *preload; /* its value, or NULL */
    bool has_channel, has_library;
    size_t scratch_size; /* 0 where the environment stays as it is */
};

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct survey survey_of(char *const *settings)
{
    struct survey survey = {settings};
    if (!library_path)
        return survey;
    for (; settings && settings[survey.count]; survey.count++) {
        survey.has_channel |= has_prefix(settings[survey.count], SAMPLER_VARIABLE "=");
        if (has_prefix(settings[survey.count], PRELOAD))
            survey.preload = settings[survey.count] + strlen(PRELOAD);
    }
    survey.has_library = survey.preload && strstr(survey.preload, SAMPLER_LIBRARY);
    size_t size = (survey.count + 3) * sizeof(char *) + sizeof PRELOAD + strlen(library_path) +
                  (survey.preload ? strlen(survey.preload) + 1 : 0);
    if (!(survey.has_channel && survey.has_library) && size <= MAX_SCRATCH_BYTES)
        survey.scratch_size = size;
    return survey;
}

static char *const *complete(const struct survey *survey, char **scratch)
{
    size_t count = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (survey->has_library || !has_prefix(survey->settings[i], PRELOAD))
            scratch[count++] = survey->settings[i];
    if (!survey->has_channel)
        scratch[count++] = channel_setting;
    if (!survey->has_library) {
        char *text = (char *)(scratch + survey->count + 3);
        scratch[count++] = text;
        text = stpcpy(text, PRELOAD);
        if (survey->preload)
            text = stpcpy(stpcpy(text, survey->preload), ":");
        stpcpy(text, library_path);
    }
    scratch[count] = NULL;
    return scratch;
}

#define COMPLETED(environment)                                                                     \
    ({                                                                                             \
        struct survey survey_ = survey_of(environment);                                            \
        survey_.scratch_size ? complete(&survey_, alloca(survey_.scratch_size)) : (environment);   \
    })

/* Until the end of the block, the sampling signal is as the program has set it. */
#define HAND_OVER_SIGNAL()                                                                         \
    __attribute__((cleanup(sampler_end_handover), unused)) struct sampler_handover handover_ =     \
        sampler_begin_handover()

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */

EXPORTED int execve(const char *path, char *const argv[], char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_execve()(path, argv, COMPLETED(environment));
}

EXPORTED int execv(const char *path, char *const argv[])
{
    HAND_OVER_SIGNAL();
    return next_execve()(path, argv, COMPLETED(environ));
}

EXPORTED int execvpe(const char *name, char *const argv[], char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_execvpe()(name, argv, COMPLETED(environment));
}

EXPORTED int execvp(const char *name, char *const argv[])
{
    HAND_OVER_SIGNAL();
    return next_execvpe()(name, argv, COMPLETED(environ));
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[],
                         char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_posix_spawn()(pid, path, actions, attributes, argv, COMPLETED(environment));
}

EXPORTED int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_posix_spawnp()(pid, name, actions, attributes, argv, COMPLETED(environment));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
