#include "os/cpu_ids.h"

#include "base/file.h"
#include "base/text.h"

#include <stdio.h>

struct error *cpus_with_ids(const char *const *prefixes, size_t count, struct cpus *out)
{
    *out = (struct cpus){0};
    SCOPED(buffer) struct buffer text = {0};
    if (count)
        TRY(file_read("/proc/cpuinfo", &text));
    unsigned cpu = 0, implementer = 0, variant = 0, part = 0, revision;
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n"));) {
        /* The revision is the last of a CPU's lines. */
        if (sscanf(line, "processor : %u", &cpu) == 1 ||
            sscanf(line, "CPU implementer : %x", &implementer) == 1 ||
            sscanf(line, "CPU variant : %x", &variant) == 1 ||
            sscanf(line, "CPU part : %x", &part) == 1 ||
            sscanf(line, "CPU revision : %u", &revision) != 1 || cpu >= MAX_CPUS)
            continue;
        OWNED_MEMORY char *id =
            string_format("%02x%03x-%x-%x", implementer, part, variant, revision);
        OWNED_MEMORY char *perfettos =
            string_format("%x%x%x%x", implementer, part, variant, revision);
        for (size_t i = 0; i < count; i++)
            if (text_starts_with(id, prefixes[i]) || text_starts_with(perfettos, prefixes[i]))
                cpus_add(out, cpu);
    }
    return NULL;
}
