#include "report/wait_sites.h"

#include "base/text.h"
#include "profile/wait.h"

enum { MAX_FRAMES_IN_LINE = 24 };

/* As in __x64_sys_read, __se_sys_read and ksys_read. NULL for any other function. */
static const char *system_call_in(const char *name)
{
    bool has_prefix = text_starts_with(name, "__") || text_starts_with(name, "ksys_") ||
                      text_starts_with(name, "sys_");
    const char *infix = has_prefix ? strstr(name, "sys_") : NULL;
    return infix ? infix + strlen("sys_") : NULL;
}

const char *wait_site_system_call(struct names *names, const struct wait_site *site)
{
    return site->system_call ? system_call_in(names_plain_label(names, site->system_call)) : "";
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static bool is_system_library(const struct profile *profile, struct names *names, routine_id id)
{
    static const char *const files[] = {"libc.so", "libc-",     "libpthread", "librt", "ld-",
                                        "[vdso]",  "libstdc++", "libc++",     NULL};
    static const char *const scopes[] = {"std::", "<std::", "__gthread_", NULL};
    const char *path = profile_text(profile, names_routine(names, id)->module);
    return starts_with_any(text_file_name(path), files) ||
           starts_with_any(names_plain_label(names, id), scopes);
}

/* In a runtime, the program is its managed code. */
static stack_id first_managed(const struct profile *profile, stack_id stack)
{
    while (stack && !module_runtime(profile_module(profile, profile->stacks.items[stack].frame)))
        stack = profile->stacks.items[stack].caller;
    return stack;
}

static void find_callers(const struct profile *profile, struct names *names, stack_id stack,
                         routine_id callers[WAIT_SITE_CALLERS])
{
    const struct stack *stacks = profile->stacks.items;
    stack_id managed = first_managed(profile, stack);
    size_t count = 0;
    bool is_in_program = false;
    for (stack_id id = stack; id; id = stacks[id].caller) {
        const struct locations *locations = names_of(names, stacks[id].frame);
        for (size_t i = 0; i < locations->count && count < WAIT_SITE_CALLERS; i++) {
            routine_id routine = locations->items[i].routine;
            if (!is_in_program && is_system_library(profile, names, routine)) {
                callers[0] = routine;
                count = 1;
                continue;
            }
            is_in_program = true;
            /* A caller's id is below its callees'. */
            if (!managed || id <= managed)
                callers[count++] = routine;
        }
    }
}

struct wait_site wait_site_of(const struct profile *profile, struct names *names, stack_id stack)
{
    const struct stack *stacks = profile->stacks.items;
    struct wait_site site = {0};
    stack_id id = wait_skip_scheduler(profile, stack);
    for (; id && profile_frame_kind(profile, stacks[id].frame) == FRAME_KERNEL;
         id = stacks[id].caller) {
        const struct locations *locations = names_of(names, stacks[id].frame);
        routine_id routine = locations->items[locations->count - 1].routine;
        site.kernel = site.kernel ?: routine;
        if (system_call_in(names_plain_label(names, routine)))
            site.system_call = routine;
    }
    find_callers(profile, names, id, site.callers);
    for (size_t last = WAIT_SITE_CALLERS - 1; last; last--) {
        if (site.callers[last] && !is_system_library(profile, names, site.callers[last]))
            break;
        site.callers[last] = 0;
    }
    return site;
}

void wait_put_stack(const struct profile *profile, struct names *names, stack_id stack,
                    bool is_wait, struct buffer *out)
{
    struct wait_site site = wait_site_of(profile, names, stack);
    size_t count = 0;
    if (site.callers[0] && is_wait && site.kernel != site.system_call)
        buffer_put_format(out, "%s%s", count++ ? " < " : "", names_label(names, site.kernel));
    if (site.callers[0] && site.system_call)
        buffer_put_format(out, "%s%s(2)", count++ ? " < " : "",
                          wait_site_system_call(names, &site));
    for (stack_id id = wait_skip_scheduler(profile, stack); id && count <= MAX_FRAMES_IN_LINE;
         id = profile->stacks.items[id].caller) {
        frame_id frame = profile->stacks.items[id].frame;
        if (site.callers[0] && profile_frame_kind(profile, frame) == FRAME_KERNEL)
            continue;
        const struct locations *locations = names_of(names, frame);
        for (size_t i = 0; i < locations->count && count <= MAX_FRAMES_IN_LINE; i++, count++)
            buffer_put_format(out, "%s%s", count ? " < " : "",
                              count < MAX_FRAMES_IN_LINE
                                  ? names_label(names, locations->items[i].routine)
                                  : "...");
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct wait_site_row *a = left, *b = right;
    return weight_compare(a->weight, b->weight) ?: memcmp(&a->site, &b->site, sizeof a->site);
}

wait_site_rows wait_sites_build(const struct tally *tally, const struct measure *measure,
                                struct names *names)
{
    ROW_SET(struct wait_site) sites = {0};
    wait_site_rows rows = {0};
    for (size_t i = 0; i < tally->keys.count; i++) {
        if (!measure_has(measure, tally->keys.items[i].event))
            continue;
        struct wait_site site = wait_site_of(tally->profile, names, tally->keys.items[i].stack);
        struct wait_site_row *row = vector_at(&rows, row_set_intern(&sites, site));
        row->site = site;
        weight_add(&row->weight, tally->weights.items[i]);
    }
    row_set_free(&sites);
    vector_sort(&rows, compare_rows);
    while (rows.count && !rows.items[rows.count - 1].weight.samples)
        rows.count--;
    return rows;
}
