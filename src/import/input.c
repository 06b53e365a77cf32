#include "import/input.h"

#include "import/perf_data.h"
#include "profile/reader.h"

struct error *input_read(const char *path, const struct name_settings *settings,
                         struct profile *profile, const struct sink *sink)
{
    SCOPED(mapped_file) struct mapped_file file = {0};
    TRY(mapped_file_open(&file, path));
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    if (!file.span.size)
        return error_new("%s is empty", name);
    if (recording_recognise(file.span))
        return recording_read(&file, name, profile, sink);
    if (perf_data_recognise(file.span))
        return perf_data_read(&file, name, settings, profile, sink);
    return error_new("%s is neither a Sonde recording nor a perf.data", name);
}
