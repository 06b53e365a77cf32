/*
 * Write a recording from a description, for tests and benchmarks that need exact contents.
 * Each line of standard input is a sample, with tabs between its fields:
 *
 *     TIME_NS PERIOD EVENT TID COMM STOP [=FIELD UNIT VALUE]... FRAME...
 *
 * An event is NAME|FLAGS, or a NAME alone where the usual flags for it will do.
 * Frames run from the root. One is NAME, MODULE|NAME or MODULE|0xSTART; the module "kernel" is the
 * kernel, MODULE@ID gives a build id, and MODULE|NAME|FILE:LINE a line. %XX is any byte. A line
 * "lost<TAB>COUNT" is a loss, "property<TAB>KEY<TAB>VALUE" a property, and
 * "change<TAB>KIND<TAB>PID" a change, by its number.
 */
#include "base/text.h"
#include "profile/writer.h"

#include <linux/perf_event.h>
#include <stdio.h>

enum { LINES_IN_CHUNK = 10000, PID = 100 };

static string_id intern_escaped(struct profile *profile, const char *text)
{
    if (!strchr(text, '%'))
        return profile_intern(profile, text);
    SCOPED(buffer) struct buffer plain = {0};
    for (; *text; text++) {
        uint8_t byte = *text;
        if (byte == '%' && sscanf(text + 1, "%2hhx", &byte) == 1)
            text += 2;
        vector_push(&plain, byte);
    }
    return profile_intern(profile, buffer_text(&plain));
}

static frame_id read_frame(struct profile *profile, char *text)
{
    char *build_id = strchr(text, '|') ? strsep(&text, "|") : NULL;
    const char *path = build_id ? strsep(&build_id, "@") : "app";
    struct module module = {.path = intern_escaped(profile, path),
                            .build_id = profile_intern(profile, build_id),
                            .kind = strcmp(path, "kernel") == 0 ? BINARY_KERNEL : BINARY_FILE};
    struct function function = {.module = row_set_intern(&profile->modules, module)};
    char *position = text;
    strsep(&position, "|");
    if (!text_to_uint(text, &function.start))
        function = (struct function){
            .start = 0, .module = function.module, .symbol = intern_escaped(profile, text)};
    function.position = position ? intern_escaped(profile, position) : 0;
    struct frame frame = {.function = row_set_intern(&profile->functions, function)};
    return row_set_intern(&profile->frames, frame);
}

static uint32_t flags_of(const char *name)
{
    if (strcmp(name, "sched:sched_switch") == 0)
        return EVENT_COUNTS_TIME | EVENT_OFF_CPU | EVENT_STAMPED_AT_START;
    if (strcmp(name, "off-cpu") == 0)
        return EVENT_COUNTS_TIME | EVENT_OFF_CPU;
    return text_ends_with(name, "-clock") ? EVENT_COUNTS_TIME : 0;
}

static event_id read_event(struct profile *profile, char *text)
{
    const char *name = strsep(&text, "|");
    struct event event = {.period = 1,
                          .name = intern_escaped(profile, name),
                          .type = text_starts_with(name, "usdt:") ? PERF_TYPE_TRACEPOINT : 0,
                          .flags = text ? strtoul(text, NULL, 10) : flags_of(name)};
    return row_set_intern(&profile->events, event);
}

static uint64_t read_number(char **rest)
{
    return strtoull(strsep(rest, "\t"), NULL, 10);
}

static struct sample read_sample(struct profile *profile, char *rest,
                                 struct sample_field fields[SAMPLE_MAX_FIELDS])
{
    struct sample sample = {.cpu = -1, .fields = fields};
    sample.time_ns = read_number(&rest);
    sample.period = read_number(&rest);
    sample.event = read_event(profile, strsep(&rest, "\t"));
    struct thread thread = {.pid = PID, .tid = read_number(&rest)};
    thread.comm = thread.process_name = intern_escaped(profile, strsep(&rest, "\t"));
    sample.thread = row_set_intern(&profile->threads, thread);
    for (const char *stop = strsep(&rest, "\t"); strcmp(stop_name(sample.stop), stop) != 0;)
        sample.stop++;
    while (rest && *rest == '=' && sample.field_count < SAMPLE_MAX_FIELDS) {
        struct sample_field *field = &fields[sample.field_count++];
        field->name = intern_escaped(profile, strsep(&rest, "\t") + 1);
        field->unit = read_number(&rest);
        field->value = read_number(&rest);
    }
    while (rest) {
        struct stack stack = {.caller = sample.stack,
                              .frame = read_frame(profile, strsep(&rest, "\t"))};
        sample.stack = profile_intern_stack(profile, stack);
    }
    return sample;
}

int main(int argc, char **argv)
{
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    if (argc > 1)
        profile_set_property(&profile, "command", argv[1]);
    OWNED(writer) struct writer *writer = writer_create(STDOUT_FILENO, &profile);
    struct sink sink = writer_sink(writer);
    OWNED_MEMORY char *line = NULL;
    for (size_t size = 0, count = 1; getline(&line, &size, stdin) > 0; count++) {
        line[strcspn(line, "\n")] = 0;
        if (text_starts_with(line, "lost\t")) {
            char *rest = line + strlen("lost\t");
            profile_add_loss(&profile, &sink, &(struct loss){.count = read_number(&rest)});
            continue;
        }
        if (text_starts_with(line, "property\t")) {
            char *value = line + strlen("property\t");
            const char *key = strsep(&value, "\t");
            profile_set_property(&profile, key, value);
            continue;
        }
        if (text_starts_with(line, "change\t")) {
            char *rest = line + strlen("change\t");
            struct change change = {.kind = read_number(&rest)};
            change.pid = read_number(&rest);
            /* Within a flush, changes precede the samples. */
            if (error_discard(writer_flush(writer)))
                return 1;
            sink.change(sink.context, &change);
            continue;
        }
        struct sample_field fields[SAMPLE_MAX_FIELDS];
        struct sample sample = read_sample(&profile, line, fields);
        sink.sample(sink.context, &sample);
        if (count % LINES_IN_CHUNK == 0 && error_discard(writer_flush(writer)))
            return 1;
    }
    return error_discard(writer_finish(writer));
}
