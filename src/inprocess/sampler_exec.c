/*
 * Puts the sampler back into an environment that a program has built afresh for another. These
 * also take it out for a program that could not load it. They run
 * in children of vfork(), so they use the stack and never the heap.
 */
#include "inprocess/sampler_exec.h"

#include "inprocess/guard_seccomp.h"
#include "inprocess/interpose.h"
#include "inprocess/python_programs.h"
#include "inprocess/sampler_channel.h"
#include "inprocess/sampler_signals.h"
#include "inprocess/sampler_writer.h"

#include <alloca.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="

/* Beyond this, an environment is passed on as it is: the caller's stack may be small. */
enum { MAX_SCRATCH_BYTES = 32768 };

static char channel_setting[128];
/* What the process started with. It is outdated once another recorder has attached. */
static char first_setting[sizeof channel_setting];
static bool was_renamed;
static const char *library_path;
static bool is_for_python, goes_first;

DEFINE_NEXT(execve)
DEFINE_NEXT(execvpe)
DEFINE_NEXT(posix_spawn)
DEFINE_NEXT(posix_spawnp)

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void prepare(const char *variable, const char *channel_name)
{
    Dl_info info;
    if (channel_name)
        snprintf(channel_setting, sizeof channel_setting, "%s=%s", variable, channel_name);
    if (dladdr(channel_setting, &info))
        library_path = info.dli_fname;
}

void sampler_prepare_exec(const char *channel_name, bool must_be_first)
{
    goes_first = must_be_first;
    prepare(SAMPLER_VARIABLE, channel_name);
    snprintf(first_setting, sizeof first_setting, SAMPLER_VARIABLE "=%s",
             getenv(SAMPLER_VARIABLE) ?: "");
}

void sampler_rename_channel(const char *channel_name)
{
    snprintf(channel_setting, sizeof channel_setting, SAMPLER_VARIABLE "=%s", channel_name);
    was_renamed = true;
}

static bool is_outdated(const char *setting)
{
    return was_renamed && strcmp(setting, first_setting) == 0;
}

const char *sampler_channel_name(void)
{
    return *channel_setting ? strchr(channel_setting, '=') + 1 : "";
}

/* The library is the last of its list. True if it was the only one. */
static bool remove_library(char *setting)
{
    char *list = setting + strlen(PRELOAD), *colon = strrchr(list, ':');
    if (!library_path || strcmp(colon ? colon + 1 : list, library_path) != 0)
        return false;
    if (colon)
        memset(colon, 0, strlen(colon));
    return !colon;
}

/* By hand, as a shell has functions of its own in place of unsetenv(). */
char *sampler_hide_from_environment(void)
{
    static const char prefix[] = PYTHON_SAMPLER_VARIABLE "=";
    char **kept = environ, **at = environ;
    while (at && *at && !has_prefix(*at, prefix))
        at++;
    if (!at || !*at)
        return NULL;
    prepare(PYTHON_SAMPLER_VARIABLE, *at + strlen(prefix));
    is_for_python = true;
    for (at = environ; *at; at++)
        if (!has_prefix(*at, prefix) && !(has_prefix(*at, PRELOAD) && remove_library(*at)))
            *kept++ = *at;
    while (kept < at)
        *kept++ = NULL;
    return channel_setting + strlen(prefix);
}

/* Where the loader cannot read the library, it complains on the program's standard error. */
static bool is_wanted_by(enum python_program judge(const char *), const char *program)
{
    int saved_errno = errno;
    bool is_wanted = guard_knows_all_filters() && judge(program) > PYTHON_PROGRAM_OTHER &&
                     getuid() == geteuid() && access(library_path, R_OK) == 0;
    errno = saved_errno;
    return is_wanted;
}

static bool is_foreign(enum python_program judge(const char *), const char *program)
{
    int saved_errno = errno;
    bool is_foreign = guard_knows_all_filters() && judge(program) == PYTHON_PROGRAM_FOREIGN;
    errno = saved_errno;
    if (is_foreign && sampler_has_joined())
        sampler_count_unsampled(UNSAMPLED_FOREIGN);
    return is_foreign;
}

struct survey {
    char *const *settings;
    size_t count;
    const char *preload; /* its value, or NULL */
    bool has_channel, has_library;
    bool is_foreign;     /* so the library is taken out */
    size_t scratch_size; /* 0 where the environment stays as it is */
};

static struct survey survey_of(char *const *settings, enum python_program judge(const char *),
                               const char *program)
{
    struct survey survey = {settings};
    if (!library_path || (is_for_python && !is_wanted_by(judge, program)))
        return survey;
    survey.is_foreign = !is_for_python && is_foreign(judge, program);
    for (; settings && settings[survey.count]; survey.count++) {
        if (is_outdated(settings[survey.count]))
            continue;
        survey.has_channel |= has_prefix(settings[survey.count], SAMPLER_VARIABLE "=") ||
                              has_prefix(settings[survey.count], PYTHON_SAMPLER_VARIABLE "=");
        if (has_prefix(settings[survey.count], PRELOAD))
            survey.preload = settings[survey.count] + strlen(PRELOAD);
    }
    survey.has_library =
        survey.preload && (goes_first ? has_prefix(survey.preload, library_path)
                                      : strstr(survey.preload, SAMPLER_LIBRARY) != NULL);
    size_t size = (survey.count + 3) * sizeof(char *) + sizeof PRELOAD + strlen(library_path) +
                  (survey.preload ? strlen(survey.preload) + 1 : 0);
    bool changes = survey.is_foreign
                       ? survey.preload && strstr(survey.preload, library_path)
                       : *channel_setting && !(survey.has_channel && survey.has_library);
    if (changes && size <= MAX_SCRATCH_BYTES)
        survey.scratch_size = size;
    return survey;
}

/* The loader skips the empty item that is left. */
static char *const *take_library_out(const struct survey *survey, char **scratch)
{
    char *text = (char *)(scratch + survey->count + 1);
    stpcpy(stpcpy(text, PRELOAD), survey->preload);
    size_t length = strlen(library_path);
    for (char *at = text; (at = strstr(at, library_path));)
        memmove(at, at + length, strlen(at + length) + 1);
    for (size_t i = 0; i < survey->count; i++)
        scratch[i] = has_prefix(survey->settings[i], PRELOAD) ? text : survey->settings[i];
    scratch[survey->count] = NULL;
    return scratch;
}

static char *const *complete(const struct survey *survey, char **scratch)
{
    if (survey->is_foreign)
        return take_library_out(survey, scratch);
    size_t count = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (!is_outdated(survey->settings[i]) &&
            (survey->has_library || !has_prefix(survey->settings[i], PRELOAD)))
            scratch[count++] = survey->settings[i];
    if (!survey->has_channel)
        scratch[count++] = channel_setting;
    if (!survey->has_library) {
        char *text = (char *)(scratch + survey->count + 3);
        scratch[count++] = text;
        text = stpcpy(stpcpy(text, PRELOAD),
                      survey->preload && !goes_first ? survey->preload : library_path);
        if (survey->preload)
            stpcpy(stpcpy(text, ":"), goes_first ? survey->preload : library_path);
    }
    scratch[count] = NULL;
    return scratch;
}

#define COMPLETED(environment, judge, program)                                                     \
    ({                                                                                             \
        struct survey survey_ = survey_of(environment, judge, program);                            \
        survey_.scratch_size ? complete(&survey_, alloca(survey_.scratch_size)) : (environment);   \
    })

bool sampler_settings_for(const char *program, const char **library, const char **channel)
{
    *library = library_path;
    *channel = channel_setting;
    return is_for_python && library_path && !getenv(SAMPLER_VARIABLE) &&
           !getenv(PYTHON_SAMPLER_VARIABLE) && is_wanted_by(python_program_at, program);
}

/* Until the end of the block, the sampling signal is as the program has set it. */
#define HAND_OVER_SIGNAL()                                                                         \
    __attribute__((cleanup(sampler_end_handover), unused)) struct sampler_handover handover_ =     \
        sampler_begin_handover()

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */

EXPORTED int execve(const char *path, char *const argv[], char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_execve()(path, argv, COMPLETED(environment, python_program_at, path));
}

EXPORTED int execv(const char *path, char *const argv[])
{
    HAND_OVER_SIGNAL();
    return next_execve()(path, argv, COMPLETED(environ, python_program_at, path));
}

EXPORTED int execvpe(const char *name, char *const argv[], char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_execvpe()(name, argv, COMPLETED(environment, python_program_named, name));
}

EXPORTED int execvp(const char *name, char *const argv[])
{
    HAND_OVER_SIGNAL();
    return next_execvpe()(name, argv, COMPLETED(environ, python_program_named, name));
}

/* Declares the `argv` of @p first and what follows it, and `words`, which is then beyond their
 * NULL. */
#define GATHER(first)                                                                              \
    va_list words;                                                                                 \
    size_t count = 1;                                                                              \
    va_start(words, first);                                                                        \
    while (va_arg(words, char *))                                                                  \
        count++;                                                                                   \
    va_end(words);                                                                                 \
    char **argv = alloca((count + 1) * sizeof *argv);                                              \
    argv[0] = (char *)(first);                                                                     \
    va_start(words, first);                                                                        \
    for (size_t i = 1; i <= count; i++)                                                            \
    argv[i] = va_arg(words, char *)

/* libc's own would pass the functions above by. */
EXPORTED int execl(const char *path, const char *first, ...)
{
    GATHER(first);
    va_end(words);
    return execv(path, argv);
}

EXPORTED int execlp(const char *name, const char *first, ...)
{
    GATHER(first);
    va_end(words);
    return execvp(name, argv);
}

EXPORTED int execle(const char *path, const char *first, ...)
{
    GATHER(first);
    char *const *environment = va_arg(words, char *const *);
    va_end(words);
    return execve(path, argv, environment);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[],
                         char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_posix_spawn()(pid, path, actions, attributes, argv,
                              COMPLETED(environment, python_program_at, path));
}

EXPORTED int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const environment[])
{
    HAND_OVER_SIGNAL();
    return next_posix_spawnp()(pid, name, actions, attributes, argv,
                               COMPLETED(environment, python_program_named, name));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
