/* Sonde's own commands, run over an input. */
#include "fuzz.h"

#include "base/json.h"
#include "export/tools.h"
#include "import/input.h"

/* The program's main(), by another name. */
int sonde_main(int argc, char **argv);

static const struct fuzz_command profile_commands[] = {
    {OUTPUT_TEXT, "report @"},
    {OUTPUT_JSON, "report @ --json --sort process,thread,symbol --children"},
    {OUTPUT_TEXT, "report @ --tree --comm s* --elapsed 0,5"},
    {OUTPUT_JSON, "report @ --inverted --json"},
    {OUTPUT_TEXT, "script @"},
    {OUTPUT_JSON_LINES, "script @ --json"},
    {OUTPUT_TEXT, "info @"},
    {OUTPUT_JSON, "info @ --json"},
    {OUTPUT_TEXT, "diff @ @"},
    {OUTPUT_TEXT, "export @ --format folded"},
    {OUTPUT_ANY, "export @ --format svg"},
    {OUTPUT_ANY, "export @ --format html"},
    {OUTPUT_ANY, "export @ --format pprof"},
    {OUTPUT_ANY, "export @ --format perfetto"},
    {OUTPUT_JSON, "export @ --format firefox"},
    {OUTPUT_JSON, "export @ --format speedscope"},
    {OUTPUT_ANY, "export @ --format perf"},
};

/* What is printed to a stream, until capture_end(). */
struct capture {
    FILE **stream, *original;
    struct buffer text;
};

static ssize_t capture_write(void *text, const char *bytes, size_t size)
{
    buffer_put(text, bytes, size);
    return size;
}

static void capture_begin(struct capture *capture, FILE **stream)
{
    *capture = (struct capture){.stream = stream, .original = *stream};
    cookie_io_functions_t functions = {.write = capture_write};
    *stream = memory_checked(fopencookie(&capture->text, "w", functions));
}

static struct span capture_end(struct capture *capture)
{
    fclose(*capture->stream);
    *capture->stream = capture->original;
    return buffer_span(&capture->text);
}

static void capture_deinit(struct capture *capture)
{
    buffer_deinit(&capture->text);
}

/* jansson refuses valid JSON that is nested very deeply. */
static void require_json(struct span text)
{
    enum { FLAGS = JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL };
    for (json_error_t fault; text.size > 1; text = span_from(text, fault.position)) {
        json_auto_t *value = json_loadb((const char *)text.bytes, text.size, FLAGS, &fault);
        if (!value && json_error_code(&fault) == json_error_stack_overflow)
            return;
        REQUIRE(value);
    }
}

void fuzz_run_command(const struct fuzz_command *command, struct span input)
{
    OWNED_MEMORY char *path = fuzz_save("input", input);
    OWNED_MEMORY char *line = string_format("sonde %s --symfs .", command->words);
    OWNED_VECTOR VECTOR(char *) words = {0};
    for (char *rest = line, *word; (word = strsep(&rest, " "));)
        vector_push(&words, *word == '@' ? path : word);
    vector_push(&words, NULL);

    SCOPED(capture) struct capture out = {0}, errors = {0};
    capture_begin(&out, &stdout);
    capture_begin(&errors, &stderr);
    int status = sonde_main(words.count - 1, words.items);
    struct span printed = capture_end(&out), said = capture_end(&errors);

    REQUIRE(status == 0 || said.size);
    fuzz_require_safe_for_terminal(said);
    if (command->output == OUTPUT_TEXT)
        fuzz_require_safe_for_terminal(printed);
    if (command->output == OUTPUT_JSON)
        REQUIRE(status || printed.size);
    if (command->output == OUTPUT_JSON || command->output == OUTPUT_JSON_LINES)
        require_json(printed);
    if (status == 0 && printed.size && !strstr(buffer_text(&errors.text), "there are no samples"))
        fuzz_count_accepted();
}

static void add_repeats(void *total, const struct sample *sample)
{
    *(uint64_t *)total += MIN(sample->repeats, EXPORT_MAX_REPEATS + 1);
}

/* Formats without counts write each sample. Within their limit, that can take a minute here. */
static bool is_slow_to_spell_out(struct span input)
{
    OWNED_MEMORY char *path = fuzz_save("input", input);
    SCOPED(profile) struct profile profile = {0};
    profile_init(&profile);
    uint64_t repeats = 0;
    error_discard(input_read(path, &(struct name_settings){.symfs = "."}, &profile,
                             &(struct sink){.context = &repeats, .sample = add_repeats}));
    return repeats > EXPORT_MAX_REPEATS / 1000;
}

void fuzz_read_profile(struct span input, size_t choice)
{
    const struct fuzz_command *command = &profile_commands[choice % ARRAY_COUNT(profile_commands)];
    if (!strstr(command->words, "--format perf") || !is_slow_to_spell_out(input))
        fuzz_run_command(command, input);
}
