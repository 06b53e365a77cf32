#include "report/heap_facts.h"

#include "base/clock.h"

/* Any process can have this much in stacks, data and its allocator's slack. */
enum { USUAL_OTHER_BYTES = 16 << 20 };

static void add_line(struct strings *lines, char *text)
{
    strings_intern(lines, text);
    free(text);
}

void heap_facts_gather(const struct profile *profile, struct strings *lines)
{
    uint64_t interval = heap_interval_of(profile);
    if (!interval)
        return;
    vector_each (note, &profile->notes)
        if (strcmp(profile_text(profile, note->kind), HEAP_NOTE) == 0)
            strings_intern(lines, profile_text(profile, note->text));
    if (interval > 1)
        add_line(lines, string_format("heap: a sample for each %s allocated; the sampling error "
                                      "shown is two standard deviations",
                                      unit_format(UNIT_BYTES, interval).text));
    else
        strings_intern(lines, "heap: every allocation was followed, so there is no sampling error");
    uint64_t peak_ns = profile_number(profile, "heap_peak_ns", 0);
    uint64_t start_ns = profile_number(profile, "start_ns", peak_ns);
    uint64_t peak = profile_number(profile, "heap_peak_bytes", 0);
    if (peak_ns)
        add_line(lines, string_format("heap: its peak was %s, after %.2f s",
                                      unit_format(UNIT_BYTES, peak).text,
                                      (double)(peak_ns - MIN(start_ns, peak_ns)) / NS_PER_SECOND));
    uint64_t rss = profile_number(profile, "top_rss_bytes", 0);
    uint64_t bytes = profile_number(profile, "heap_bytes_at_top_rss", 0);
    uint64_t files = profile_number(profile, "file_bytes_at_top_rss", 0);
    if (rss)
        add_line(lines, string_format(
                            "heap: it explains %.0f%% of the largest RSS, %s, of which code and "
                            "other files are %.0f%%%s",
                            100.0 * MIN(bytes, rss - files) / rss,
                            unit_format(UNIT_BYTES, rss).text, 100.0 * files / rss,
                            bytes > rss + rss / 10 ? "; some of the heap was never touched" : ""));
}

double heap_facts_unseen_percent(const struct profile *profile)
{
    /* Its first line says what is missing. */
    if (profile_property(profile, HEAP_ATTACHED_PROPERTY))
        return 0;
    uint64_t rss = profile_number(profile, "top_rss_bytes", 0);
    uint64_t anon = rss - MIN(profile_number(profile, "file_bytes_at_top_rss", 0), rss);
    uint64_t bytes = profile_number(profile, "heap_bytes_at_top_rss", anon);
    return bytes < anon / 2 && anon - bytes > USUAL_OTHER_BYTES ? 100.0 * (anon - bytes) / rss : 0;
}
