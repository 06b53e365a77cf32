#include "import/input.h"

#include "base/clock.h"
#include "import/folded_text.h"
#include "import/perf_data.h"
#include "profile/reader.h"

#include <sys/stat.h>

static void input_deinit(struct input *input)
{
    mapped_file_deinit(&input->file);
}

static struct error *refuse(const struct input *input)
{
    static const struct {
        const char *magic, *remedy;
    } wrappings[] = {{"\x1f\x8b", "; unpack it with gunzip"},
                     {"\x28\xb5\x2f\xfd", "; unpack it with unzstd"},
                     {"\xff\xfe", "; save it as UTF-8, not UTF-16"},
                     {"\xfe\xff", "; save it as UTF-8, not UTF-16"}};
    const char *remedy = "";
    for (size_t i = 0; i < ARRAY_COUNT(wrappings); i++)
        if (span_starts_with(input->file.span, wrappings[i].magic, strlen(wrappings[i].magic)))
            remedy = wrappings[i].remedy;
    return error_new("%s is no recording: neither Sonde's, a perf.data nor folded stacks%s",
                     input->name, remedy);
}

struct error *input_read(const char *path, const struct name_settings *settings,
                         struct profile *profile, const struct sink *sink)
{
    bool is_standard_input = strcmp(path, "-") == 0;
    SCOPED(input) struct input input = {.name = is_standard_input ? "standard input" : path};
    TRY(mapped_file_open(&input.file, path));
    struct stat status;
    if ((is_standard_input ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
        S_ISREG(status.st_mode))
        input.written_wall_ns = timespec_ns(status.st_mtim);

    if (!input.file.span.size)
        return error_new("%s is empty", input.name);
    if (recording_recognise(input.file.span))
        return recording_read(&input.file, input.name, profile, sink);
    if (perf_data_recognise(input.file.span))
        return perf_data_read(&input, settings, profile, sink);
    if (folded_text_recognise(input.file.span))
        return folded_text_read(&input, profile, sink);
    return refuse(&input);
}

void input_report_damage(const struct input *input, struct profile *profile, const uint8_t *at,
                         const char *damage)
{
    profile->interrupted = true;
    if (!profile->damage)
        profile->damage = string_format("%s is damaged at offset %zu: %s", input->name,
                                        (size_t)(at - input->file.span.bytes), damage);
}
