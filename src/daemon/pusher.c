#include "daemon/pusher.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define FIRST_PAUSE_NS NS_PER_SECOND
#define LONGEST_PAUSE_NS (300 * NS_PER_SECOND)
#define PATIENCE_NS (600 * NS_PER_SECOND)

enum { MAX_OUTPUT_BYTES = 64 * 1024 };

/* The oldest of those that failed least, so that one bad file holds up no other. */
static const struct spool_file *next_file(const struct pusher *pusher)
{
    const struct spool_file *best = NULL;
    vector_each (file, &pusher->spool->files)
        if (file->state == SPOOL_CLOSED && (!best || file->failed_pushes < best->failed_pushes))
            best = file;
    return best;
}

uint64_t pusher_due_ns(const struct pusher *pusher)
{
    bool has_work = pusher->url && pusher->spool->counts[SPOOL_CLOSED];
    return pusher->pid || has_work ? pusher->due_ns : UINT64_MAX;
}

/* Returns the errno, or 0. */
static int spawn(const char *const *words, int output, int32_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int code = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, (char **)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static struct error *start_child(struct pusher *pusher)
{
    OWNED_MEMORY char *path = spool_path(pusher->spool, pusher->stem, SPOOL_CLOSED);
    const char *plain[] = {"sonde", "push", "--json", "--to", pusher->url, "--", path, NULL};
    const char *with_lines[] = {"sonde",     "push", "--json", "--lines", "--to",
                                pusher->url, "--",   path,     NULL};

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("cannot run sonde push");
    OWNED_FD int reading = ends[0], writing = ends[1];
    fcntl(reading, F_SETFL, O_NONBLOCK);
    errno = spawn(pusher->wants_lines ? with_lines : plain, writing, &pusher->pid);
    if (errno)
        return error_errno("cannot run sonde push");
    pusher->fd = fd_move(&reading);
    pusher->output.count = 0;
    pusher->due_ns = monotonic_ns() + PATIENCE_NS;
    return NULL;
}

static void end_child(struct pusher *pusher)
{
    kill(pusher->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pusher->pid, NULL, 0));
    pusher->pid = 0;
    fd_cleanup(&pusher->fd);
}

static void back_off(struct pusher *pusher, const char *why)
{
    struct spool_file *file = spool_find(pusher->spool, pusher->stem);
    if (file)
        file->failed_pushes++;
    pusher->spool->is_push_failing = true;
    pusher->pause_ns = MIN(MAX(pusher->pause_ns * 2, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
    /* Machines that lost their server together should not all return together. */
    uint64_t now = monotonic_ns(), pause_ns = pusher->pause_ns;
    pause_ns -= pause_ns / 2000 * (now / 1000 % 1000);
    pusher->due_ns = now + pause_ns;
    pusher->spool->settings.log("cannot push %s, next try in %.0f s: %s", pusher->stem,
                                (double)pause_ns / NS_PER_SECOND, why);
    free(pusher->last_error);
    pusher->last_error = string_copy(why);
}

static void finish_push(struct pusher *pusher, enum spool_state state, const char *why)
{
    struct spool_file *file = spool_find(pusher->spool, pusher->stem);
    if (file)
        spool_set_state(pusher->spool, file, state);
    if (state == SPOOL_REFUSED)
        pusher->spool->settings.log("%s is refused, and set aside: %s", pusher->stem, why);
    else if (pusher->last_error)
        pusher->spool->settings.log("pushing works again");
    free(MOVE(pusher->last_error));
    pusher->spool->is_push_failing = false;
    pusher->due_ns = pusher->pause_ns = 0;
}

/* Only the child's own verdict sets a file aside. Any other end is worth another try. */
static void take_verdict(struct pusher *pusher)
{
    const char *said = "sonde push ended without an answer";
    for (char *rest = buffer_text(&pusher->output), *line; (line = strsep(&rest, "\n"));) {
        json_auto_t *verdict = json_loads(line, 0, NULL);
        if (!json_is_boolean(json_object_get(verdict, "pushed"))) {
            if (*line)
                said = line + (text_starts_with(line, "sonde: ") ? strlen("sonde: ") : 0);
            continue;
        }
        const char *why = json_string_value(json_object_get(verdict, "error"));
        if (json_is_true(json_object_get(verdict, "pushed")))
            finish_push(pusher, SPOOL_PUSHED, "");
        else if (json_is_true(json_object_get(verdict, "retry")))
            back_off(pusher, why ? why : said);
        else
            finish_push(pusher, SPOOL_REFUSED, why ? why : said);
        return;
    }
    back_off(pusher, said);
}

/* False once the child has closed its output. */
static bool listen_to_child(struct pusher *pusher)
{
    char bytes[4096];
    ssize_t count = read(pusher->fd, bytes, sizeof bytes);
    if (count > 0 && pusher->output.count < MAX_OUTPUT_BYTES)
        buffer_put(&pusher->output, bytes, count);
    return count > 0 || (count < 0 && errno == EAGAIN);
}

void pusher_step(struct pusher *pusher)
{
    if (pusher->pid && (!listen_to_child(pusher) || monotonic_ns() >= pusher->due_ns)) {
        end_child(pusher);
        take_verdict(pusher);
    }
    if (pusher->pid || monotonic_ns() < pusher_due_ns(pusher))
        return;
    free(pusher->stem);
    pusher->stem = string_copy(next_file(pusher)->stem);
    OWNED(error) struct error *error = start_child(pusher);
    if (error)
        back_off(pusher, error->message);
}

void pusher_deinit(struct pusher *pusher)
{
    if (pusher->pid)
        end_child(pusher);
    free(pusher->stem);
    free(pusher->last_error);
    buffer_deinit(&pusher->output);
}
