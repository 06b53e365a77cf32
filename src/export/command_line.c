#include "export/command_line.h"

#include "base/text.h"

static bool starts_with_word(const char *command, const char *word)
{
    return text_starts_with(command, word) && strchr(" ", command[strlen(word)]);
}

/*
 * A space may be part of the program's path. That is taken to be so only where a module's path ends
 * in the same text, which therefore gives nothing away.
 */
static size_t program_length(const struct profile *profile, const char *command)
{
    const char *relative = command + strspn(command, "./");
    size_t length = strcspn(command, " ");
    vector_each (module, &profile->modules)
        for (const char *tail = profile_text(profile, module->path); (tail = strchr(tail, '/'));)
            if (starts_with_word(relative, ++tail))
                length = MAX(length, relative - command + strlen(tail));
    return length;
}

/* A perf.data has its recorder's command line, in which only a process's name marks the program. */
static const char *recorded_program(const struct profile *profile, const char *arguments)
{
    enum { COMM_LENGTH = 15 };
    OWNED_MEMORY char *words = string_copy(arguments);
    for (char *rest = words, *word; (word = strsep(&rest, " "));)
        vector_each (thread, &profile->threads) {
            const char *name = profile_text(profile, thread->process_name);
            if (*name && strncmp(text_file_name(word), name, COMM_LENGTH) == 0)
                return name;
        }
    return NULL;
}

const char *export_command_line(const struct export_context *context)
{
    struct profile *profile = context->profile;
    const char *command = profile_property(profile, "command");
    if (!command || context->with_arguments)
        return command;
    const char *program = profile_property(profile, "program");
    if (program && starts_with_word(command, program))
        return program;
    size_t length = program_length(profile, command);
    program = profile_text(profile, strings_intern_sized(&profile->strings, command, length));
    const char *name = text_file_name(program);
    bool is_recorder = strcmp(name, "perf") == 0 || text_starts_with(name, "perf_") ||
                       text_starts_with(name, "simpleperf") || strcmp(name, "sonde") == 0;
    return (is_recorder ? recorded_program(profile, command + length) : NULL) ?: program;
}
