#include "engine/heap_source.h"

#include "base/text.h"
#include "engine/heap_library.h"
#include "os/time_namespace.h"

#include <sys/resource.h>

/* Below this, a process that was not seen is no loss. */
enum { NOTABLE_RSS_BYTES = 48 << 20 };

bool heap_source_can_see(const struct record_settings *settings)
{
    const struct targets *targets = &settings->targets;
    if (targets_are_command(targets))
        return settings->command;
    return targets_are_tasks(targets) && !targets->tids.count && !targets->by_thread &&
           cpus_next(&targets->cpus, -1) < 0;
}

struct error *heap_source_preload(const struct record_settings *settings, char **out)
{
    if (!heap_source_can_see(settings))
        return error_usage("--heap needs its library in a program from the start, so it takes a "
                           "command or -p, and no other target; " HEAP_REMEDY);
    if (!targets_are_command(&settings->targets))
        return NULL;
    OWNED(error)
    struct error *obstacle =
        heap_library_preload(settings->heap_library, settings->command[0], out);
    return obstacle ? error_new("--heap cannot work: %s; " HEAP_REMEDY, obstacle->message) : NULL;
}

void heap_source_init(struct signal_reader *reader, const struct record_settings *settings,
                      struct profile *profile)
{
    reader->heap = heap_reader_create(reader->queue, profile, settings->heap_interval);
    if (!settings->is_heap_only)
        return;
    /* As perf events beside it would, it keeps the time from outside any namespace. */
    reader->clock_bias =
        -time_namespace_record_bias(settings->clock, perf_clock_ns(settings->clock));
    profile_set_property(profile, "engine", "heap");
}

static void note(struct profile *profile, char *text)
{
    profile_add_note(profile, HEAP_NOTE, text);
    free(text);
}

void heap_source_note_what_was_missed(const struct signal_reader *reader, struct profile *profile)
{
    static const char *const reasons[UNSAMPLED_CAUSE_COUNT] = {
        [UNSAMPLED_FOREIGN] = "as the program is for another C library or word size",
        [UNSAMPLED_SANITIZER] = "as a sanitizer has taken over the allocator",
        [UNSAMPLED_OWN_MALLOC] = "but for mappings, as an allocator is linked into the program",
        [UNSAMPLED_SECCOMP] = "from a seccomp filter on, under which a sample could be fatal",
        [UNSAMPLED_ALTSTACK] = "from when the signal engine gave up",
        [UNSAMPLED_SMALL_STACK] = "from when the signal engine gave up"};
    const struct sampler_channel *channel = reader->link.channel;
    bool has_cause = false;
    for (size_t i = 0; i < ARRAY_COUNT(reasons); i++) {
        unsigned count = reasons[i] ? channel->unsampled[i] : 0;
        if (count)
            note(profile, string_format("the heap of %u process%s was not seen, %s; " HEAP_REMEDY,
                                        count, count == 1 ? "" : "es", reasons[i]));
        has_cause |= count;
    }
    unsigned lost_frees = channel->lost_frees;
    if (lost_frees)
        note(profile, string_format("%u free%s lost while Sonde was held up, so live and peak are "
                                    "too large",
                                    lost_frees, lost_frees == 1 ? " was" : "s were"));
    if (profile_property(profile, HEAP_ATTACHED_PROPERTY)) {
        if (!reader->was_joined && profile_number(profile, HEAP_ATTACHED_PROPERTY, 0))
            note(profile,
                 string_copy("no process answered: each looks for a recorder once a thread "
                             "has allocated 64 KiB, and must be able to open its /proc"));
        return;
    }
    /* A process that never loads the library can count nothing, but the kernel has its RSS. */
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    uint64_t rss = (uint64_t)usage.ru_maxrss << 10;
    if (!reader->was_joined)
        note(profile, string_copy("no process loaded the heap's library, which needs /proc and a "
                                  "dynamically linked program; " HEAP_REMEDY));
    else if (!has_cause && rss > NOTABLE_RSS_BYTES &&
             rss / 4 > heap_reader_largest_process(reader->heap))
        note(profile,
             string_format("a process with an RSS of %s was not seen, as happens to static and "
                           "setuid programs and those of another user; " HEAP_REMEDY,
                           unit_format(UNIT_BYTES, rss).text));
}
