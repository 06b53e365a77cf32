#include "os/cpus.h"

#include "base/file.h"
#include "base/text.h"

struct error *cpus_parse(const char *text, struct cpus *out)
{
    *out = (struct cpus){0};
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *range; (range = strsep(&rest, ","));) {
        const char *first_text = strsep(&range, "-");
        uint64_t first, last;
        if (!text_to_uint(first_text, &first) || !text_to_uint(range ? range : first_text, &last) ||
            first > last)
            return error_usage("'%s' is not a list of CPUs such as 0,2-3", text);
        if (last >= MAX_CPUS)
            return error_usage("'%s' goes past the limit of %d CPUs", text, MAX_CPUS);
        for (uint64_t cpu = first; cpu <= last; cpu++)
            cpus_add(out, cpu);
    }
    return NULL;
}

struct error *cpus_read(const char *list, struct cpus *out)
{
    OWNED_MEMORY char *text = file_read_text("/sys/devices/system/cpu/%s", list);
    if (!text)
        return error_new("cannot read /sys/devices/system/cpu/%s: is /sys mounted?", list);
    return cpus_parse(text, out);
}

int cpus_next(const struct cpus *cpus, int cpu)
{
    for (cpu++; cpu < MAX_CPUS; cpu = (cpu | 63) + 1) {
        uint64_t rest = cpus->bits[cpu / 64] >> cpu % 64;
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}

size_t cpus_count(const struct cpus *cpus)
{
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_COUNT(cpus->bits); i++)
        count += __builtin_popcountll(cpus->bits[i]);
    return count;
}
