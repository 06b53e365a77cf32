#include "import/input.h"

#include "import/folded_text.h"
#include "import/perf_data.h"
#include "import/simpleperf_trace.h"
#include "profile/reader.h"
#include "runtime/late_maps.h"

static struct error *refuse(struct span bytes, const char *name)
{
    static const struct {
        const char *magic, *remedy;
    } wrappings[] = {{"\x1f\x8b", "; unpack it with gunzip"},
                     {"\x28\xb5\x2f\xfd", "; unpack it with unzstd"},
                     {"\xff\xfe", "; save it as UTF-8, not UTF-16"},
                     {"\xfe\xff", "; save it as UTF-8, not UTF-16"}};
    const char *remedy = "";
    for (size_t i = 0; i < ARRAY_COUNT(wrappings); i++)
        if (span_starts_with(bytes, wrappings[i].magic, strlen(wrappings[i].magic)))
            remedy = wrappings[i].remedy;
    return error_new("%s is no recording: neither Sonde's, a perf.data nor folded stacks%s", name,
                     remedy);
}

static struct error *read_recording(const struct mapped_file *file, const char *name,
                                    struct profile *profile, const struct sink *sink)
{
    SCOPED(late_maps) struct late_maps maps = {.profile = profile};
    return recording_read_following(
        file, name, profile, sink,
        (struct hint_follower){.follow = late_maps_follow_hint, .context = &maps});
}

struct error *input_read(const char *path, const struct name_settings *settings,
                         struct profile *profile, const struct sink *sink)
{
    profile->has_symfs = settings && settings->symfs;
    /* With --threads or --kcore, perf writes a directory. */
    OWNED_MEMORY char *inner = string_format("%s/data", path);
    if (strcmp(path, "-") != 0 && access(inner, F_OK) == 0)
        path = inner;
    SCOPED(mapped_file) struct mapped_file file = {0};
    TRY(mapped_file_open(&file, path));
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    if (!file.span.size)
        return error_new("%s is empty", name);
    if (recording_recognise(file.span))
        return read_recording(&file, name, profile, sink);
    if (perf_data_recognise(file.span))
        return perf_data_read(&file, name, settings, profile, sink);
    if (simpleperf_trace_recognise(file.span))
        return simpleperf_trace_read(file.span, name, profile, sink);
    if (folded_text_recognise(file.span))
        return folded_text_read(file.span, name, profile, sink);
    return refuse(file.span, name);
}
