#include "report/blind_spots.h"

#include "profile/target_usage.h"
#include "report/heap_facts.h"
#include "report/remedy.h"

#include <math.h>

/* A share that rests on fewer samples is chance. */
enum { MIN_PERCENT = 5, MIN_SAMPLES = 5, MIN_UNCAUGHT_NS = 20 * 1000 * 1000 };

#define UNKNOWN_WAITS "unknown_waits"

/* Takes ownership of @p meaning. */
static void add(struct blind_spots *spots, const char *kind, double share, char *meaning,
                const char *remedy)
{
    if (share < MIN_PERCENT) {
        free(meaning);
        return;
    }
    vector_push(spots, (struct blind_spot){.kind = kind,
                                           .share = round(10 * MIN(share, 100)) / 10,
                                           .meaning = meaning,
                                           .remedy = string_copy(remedy ?: "")});
}

static const char *time_meaning(const struct target_usage *usage, enum hidden_time kind)
{
    static const char *const meanings[] = {
        [HIDDEN_KERNEL] = "CPU time in the kernel, which was not sampled",
        [HIDDEN_USER] = "CPU time in user space, which was not sampled",
        [HIDDEN_CHILDREN] = "CPU time of children or threads that were not included",
        [HIDDEN_UNSAMPLED] = "CPU time that the target used, and that no sample stands for",
        [HIDDEN_BLOCKED] = "wall time in which the target was blocked, and took no samples"};
    /* The signal engine has samples for it, but no kernel frames. */
    uint64_t others_ns = usage->hidden_ns[HIDDEN_CHILDREN] + usage->hidden_ns[HIDDEN_UNSAMPLED];
    if (kind == HIDDEN_KERNEL && usage->missing_ns < others_ns + usage->hidden_ns[kind])
        return "CPU time in the kernel, which is charged to the user code that caused it";
    return meanings[kind];
}

static void add_time(struct blind_spots *spots, const struct profile *profile,
                     const struct target_usage *usage, uint64_t samples)
{
    const char *scope = samples < usage->samples   ? " (before the filters)"
                        : samples > usage->samples ? " (of the inputs that measured it)"
                                                   : "";
    for (enum hidden_time kind = 0; kind < HIDDEN_TIME_COUNT; kind++) {
        uint64_t whole_ns = kind == HIDDEN_BLOCKED ? usage->wall_ns : usage->cpu_ns;
        if (whole_ns)
            add(spots, hidden_time_name(kind), 100.0 * usage->hidden_ns[kind] / whole_ns,
                string_format("%s%s", time_meaning(usage, kind), scope),
                target_usage_remedy(profile, kind));
    }
}

static double share_of(uint64_t samples, double percent_each)
{
    return samples < MIN_SAMPLES ? 0 : samples * percent_each;
}

static void add_code(struct blind_spots *spots, const struct profile *profile,
                     const struct hidden_code *code, double percent_each)
{
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++) {
        const struct runtime *runtime = runtime_get(id);
        const char *title = runtime->title ?: "a JIT";
        add(spots, "interpreter", share_of(code->by_runtime[id].interpreted, percent_each),
            string_format("%s's interpreter, which does not show whose functions it runs", title),
            remedy_for_unread(profile, id, runtime->interpreter_remedy));
        add(spots, "unnamed_code", share_of(code->by_runtime[id].unnamed, percent_each),
            string_format("code that %s made at run time, and did not name", title),
            remedy_for_unread(profile, id, runtime->names_remedy));
        const char *remedy = remedy_for_doubt(profile, id);
        add(spots, "unnamed_code", share_of(code->by_runtime[id].in_doubt, percent_each),
            string_format("%s frames whose function at the sample's instant is in doubt", title),
            remedy);
        add(spots, "inexact_frames", share_of(code->by_runtime[id].inexact, percent_each),
            string_format("%s frames that %s", title,
                          runtime->inexact_cause
                              ?: "were read after their sample, and are right only in aggregate"),
            runtime->inexact_remedy ?: remedy);
    }
    OWNED_MEMORY char *names_remedy = remedy_for_names(profile);
    add(spots, "unnamed_code", share_of(code->unnamed_in_files, percent_each),
        string_format("functions without symbols, %sin %s",
                      code->most_in_one_file < code->unnamed_in_files ? "above all " : "",
                      code->file_name),
        names_remedy);
    add(spots, "unnamed_code", share_of(code->unnamed_in_kernel, percent_each),
        string_copy("kernel functions without names"),
        "read it with --kallsyms or --vmlinux, or record where 'sonde doctor' finds their names");
}

static void add_waits(struct blind_spots *spots, const struct profile *profile,
                      const struct summary *summary)
{
    if (summary->uncaught_ns >= MIN_UNCAUGHT_NS)
        add(spots, UNKNOWN_WAITS, 100.0 * summary->uncaught_ns / MAX(summary->blocked_ns, 1),
            string_copy("blocked time of which it is not known where the program waited"),
            remedy_for_uncaught_waits(profile));
}

/* Every share of blocked time is in doubt by what is unknown of it, so that comes first. */
static int compare_spots(const void *left, const void *right)
{
    const struct blind_spot *a = left, *b = right;
    int order = COMPARE(!strcmp(b->kind, UNKNOWN_WAITS), !strcmp(a->kind, UNKNOWN_WAITS));
    if (order)
        return order;
    return a->share != b->share ? COMPARE(b->share, a->share) : strcmp(a->meaning, b->meaning);
}

struct blind_spots blind_spots_find(const struct profile *profile, const struct summary *summary,
                                    const struct hidden_code *code)
{
    struct blind_spots spots = {0};
    struct target_usage usage = target_usage_load(profile);
    add_time(&spots, profile, &usage, summary->samples);
    /* The samples stand for only a part of the CPU time. */
    double sampled = usage.cpu_ns && summary->samples == usage.samples
                         ? 1 - (double)MIN(usage.missing_ns, usage.cpu_ns) / usage.cpu_ns
                         : 1;
    if (code->samples)
        add_code(&spots, profile, code, 100 * sampled / code->samples);
    add_waits(&spots, profile, summary);
    add(&spots, "unseen_memory", heap_facts_unseen_percent(profile),
        string_copy("the part of the largest RSS that is neither heap nor files: stacks, what the "
                    "allocator keeps, or a runtime's own heap"),
        HEAP_REMEDY);
    vector_sort(&spots, compare_spots);
    return spots;
}

void blind_spots_deinit(struct blind_spots *spots)
{
    vector_each (spot, spots) {
        free(spot->meaning);
        free(spot->remedy);
    }
    vector_free(spots);
}

const char *blind_spots_why_empty(const struct profile *profile, const struct summary *summary)
{
    return summary->samples || target_usage_load(profile).samples ? NULL
                                                                  : target_usage_why_empty(profile);
}
