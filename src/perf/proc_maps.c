#include "perf/proc_maps.h"

#include "os/proc.h"

#include <inttypes.h>
#include <stdio.h>

void proc_read_maps(int32_t pid, int32_t tid, void (*each)(void *context, const struct record *map),
                    void *context)
{
    SCOPED(buffer) struct buffer text = {0};
    if (proc_read_maps_text(pid, tid, &text))
        proc_parse_maps(buffer_text(&text), pid, tid, each, context);
}

/* The one character that the kernel escapes there. It leaves a backslash as it is. */
static void restore_line_breaks(char *path)
{
    for (char *at = path; (at = strstr(at, "\\012")); *at++ = '\n')
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
}

static void parse_maps(char *text, int32_t pid, int32_t tid, bool only_code,
                       void (*each)(void *context, const struct record *map), void *context)
{
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        struct record record = {.kind = RECORD_MAP, .pid = pid, .tid = tid, .cpu = -1};
        uint64_t end;
        char permissions[5];
        int path_at = 0;
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4c %" SCNx64 " %*s %" SCNu64 " %n",
                   &record.map.start, &end, permissions, &record.map.file_offset, &record.map.inode,
                   &path_at) != 5 ||
            (only_code && permissions[2] != 'x'))
            continue;
        restore_line_breaks(line + path_at);
        const char *path = line[path_at] ? line + path_at : "//anon";
        record.map.size = end - record.map.start;
        record.parts[PART_TEXT] = (struct span){(const uint8_t *)path, strlen(path) + 1};
        each(context, &record);
    }
}

void proc_parse_maps(char *text, int32_t pid, int32_t tid,
                     void (*each)(void *context, const struct record *map), void *context)
{
    parse_maps(text, pid, tid, true, each, context);
}

void proc_parse_all_maps(char *text, int32_t pid, int32_t tid,
                         void (*each)(void *context, const struct record *map), void *context)
{
    parse_maps(text, pid, tid, false, each, context);
}
