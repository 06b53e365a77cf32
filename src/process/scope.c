#include "process/scope.h"

#include "base/text.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/random.h>
#include <xxhash.h>

enum { CMDLINE_BYTES_READ = 511 };

void scope_deinit(struct scope *scope)
{
    vector_free(&scope->pids);
    vector_free(&scope->excluded_pids);
    vector_free(&scope->cmdlines);
    vector_free(&scope->excluded_cmdlines);
}

static bool takes_only_some(const struct scope *scope)
{
    return scope->pids.count || scope->cmdlines.count || scope->additional_cmdlines ||
           scope->shard_count;
}

bool scope_is_set(const struct scope *scope)
{
    return takes_only_some(scope) || scope->excluded_pids.count || scope->excluded_cmdlines.count;
}

bool scope_needs_cmdlines(const struct scope *scope)
{
    return scope->cmdlines.count || scope->excluded_cmdlines.count || scope->additional_cmdlines;
}

void scope_draw_shard(struct scope *scope)
{
    if (!scope->shard_count || scope->is_shard_chosen)
        return;
    /* The count fits 32 bits, so the remainder's bias is below one in four billion. */
    uint64_t random = 0;
    while (getrandom(&random, sizeof random, 0) < 0 && errno == EINTR)
        continue;
    scope->shard_chosen = random % scope->shard_count;
    scope->is_shard_chosen = true;
}

static bool has_pid(const int32_t *pids, size_t count, int32_t pid)
{
    for (size_t i = 0; i < count; i++)
        if (pids[i] == pid)
            return true;
    return false;
}

static bool has_match(const char *const *patterns, size_t count, const char *program)
{
    for (size_t i = 0; *program && i < count; i++)
        if (fnmatch(patterns[i], *patterns[i] == '/' ? program : text_file_name(program),
                    FNM_NOESCAPE) == 0)
            return true;
    return false;
}

static size_t size_read(const struct scope_subject *subject)
{
    return subject->is_kernel_thread ? 0 : MIN(subject->cmdline.size, CMDLINE_BYTES_READ);
}

enum scope_verdict scope_judge(const struct scope *scope, const struct scope_subject *subject)
{
    char program[CMDLINE_BYTES_READ + 1] = "";
    if (size_read(subject))
        memcpy(program, subject->cmdline.bytes, size_read(subject));
    if ((subject->is_kernel_thread && !subject->has_kernel_frames) ||
        has_match(scope->excluded_cmdlines.items, scope->excluded_cmdlines.count, program) ||
        has_pid(scope->excluded_pids.items, scope->excluded_pids.count, subject->pid))
        return SCOPE_OUT;
    if (has_match(scope->cmdlines.items, scope->cmdlines.count, program) ||
        has_pid(scope->pids.items, scope->pids.count, subject->pid) || !takes_only_some(scope))
        return SCOPE_IN;
    if (scope->shard_count)
        return (uint32_t)subject->pid % scope->shard_count == scope->shard_chosen ? SCOPE_IN
                                                                                  : SCOPE_OUT;
    return scope->additional_cmdlines && *program ? SCOPE_IN_IF_ROOM : SCOPE_OUT;
}

bool scope_admits(const struct scope *scope, const struct scope_subject *subject,
                  struct map *additional)
{
    enum scope_verdict verdict = scope_judge(scope, subject);
    if (verdict != SCOPE_IN_IF_ROOM)
        return verdict == SCOPE_IN;
    uint64_t key = XXH3_64bits(subject->cmdline.bytes, size_read(subject));
    if (additional->count < scope->additional_cmdlines)
        map_set(additional, key, true);
    return map_get(additional, key);
}
