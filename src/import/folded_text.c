#include "import/folded_text.h"

#include "base/text.h"
#include "profile/folded_escape.h"
#include "profile/marker.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <math.h>

enum { TRIAL_LINES = 256, TRIAL_BYTES = 32 << 20, MAX_FRAMES = 100000, MAX_DIGITS = 40 };

/* Where counts have fractions, a period is millionths of one, so that shares stay exact. */
#define FRACTION_SCALE 1e6
#define MAX_TOTAL ((uint64_t)INT64_MAX)

struct lines {
    struct cursor rest;
    size_t number; /* of the last one */
};

struct line {
    struct span stack;
    uint64_t count; /* rounded */
    double exact_count;
    bool has_fraction;
};

/* What holds for the whole file. */
struct survey {
    size_t stacks, skipped, first_skipped, with_two_counts;
    bool has_fractions;
    bool has_owners; /* Sonde wrote it, with a thread's name as the first frame */
    double total;
};

static struct span trimmed(struct span text)
{
    while (text.size && isspace(text.bytes[text.size - 1]))
        text.size--;
    while (text.size && isspace(text.bytes[0]))
        text = span_from(text, 1);
    return text;
}

/* Up to the next @p separator, which is passed over. */
static struct span take_until(struct cursor *cursor, int separator)
{
    const uint8_t *end = cursor->left ? memchr(cursor->at, separator, cursor->left) : NULL;
    struct span taken = cursor_take(cursor, end ? (size_t)(end - cursor->at) : cursor->left);
    cursor_take(cursor, end != NULL);
    return taken;
}

/* It ends in LF, CRLF or CR. */
static struct span take_line(struct cursor *cursor)
{
    size_t size = 0;
    while (size < cursor->left && cursor->at[size] != '\n' && cursor->at[size] != '\r')
        size++;
    struct span line = cursor_take(cursor, size);
    bool is_pair = span_starts_with((struct span){cursor->at, cursor->left}, "\r\n", 2);
    cursor_take(cursor, is_pair ? 2 : MIN(cursor->left, 1));
    return line;
}

/* The next line that is neither blank nor a comment. Joined files have marks in the middle. */
static bool next_line(struct lines *lines, struct span *out)
{
    while (lines->rest.left) {
        lines->number++;
        *out = take_line(&lines->rest);
        *out = trimmed(span_starts_with(*out, "\xef\xbb\xbf", 3) ? span_from(*out, 3) : *out);
        if (out->size && out->bytes[0] != '#' && !span_starts_with(*out, "//", 2))
            return true;
    }
    return false;
}

static bool parse_line(struct span text, struct line *out)
{
    size_t start = text.size;
    while (start && !isblank(text.bytes[start - 1]))
        start--;
    char count[MAX_DIGITS + 1] = {0};
    if (!start || text.size - start > MAX_DIGITS || memchr(text.bytes, 0, text.size))
        return false;
    memcpy(count, text.bytes + start, text.size - start);
    *out = (struct line){.stack = trimmed(span_slice(text, 0, start))};
    if (strpbrk(count, "xX") || !text_to_double(count, &out->exact_count))
        return false;
    out->has_fraction = out->exact_count != floor(out->exact_count);
    if (!text_to_uint(count, &out->count) && out->exact_count < (double)MAX_TOTAL)
        out->count = MAX(llround(out->exact_count), out->has_fraction);
    return true;
}

static bool has(struct span text, int character)
{
    return memchr(text.bytes, character, text.size);
}

bool folded_text_recognise(struct span bytes)
{
    struct lines lines = {.rest = cursor_over(span_slice(bytes, 0, MIN(bytes.size, TRIAL_BYTES)))};
    size_t tried = 0, stacks = 0, nested = 0, prose = 0;
    struct line line;
    for (struct span text; tried < TRIAL_LINES && next_line(&lines, &text); tried++) {
        if (has(text, 0))
            return false;
        if (!parse_line(text, &line))
            continue;
        stacks++;
        const uint8_t *semicolon = memchr(line.stack.bytes, ';', line.stack.size);
        nested += semicolon && semicolon + 1 < line.stack.bytes + line.stack.size;
        prose += (has(line.stack, ' ') && !has(line.stack, '(')) || has(line.stack, '=') ||
                 has(line.stack, '\t') || line.stack.bytes[line.stack.size - 1] == ':';
    }
    if (nested)
        return stacks * 2 >= tried && (nested * 4 >= stacks || prose * 2 < stacks);
    return stacks == tried && prose * 2 < stacks;
}

/* Pass over the markers that Sonde's export puts first, if any. It once wrote the reason alone. */
static enum stop take_markers(struct cursor *frames)
{
    struct cursor ahead = *frames;
    marker_id marker = marker_parse(take_until(&ahead, ';'));
    if (marker == MARKER_CUT)
        marker = marker_parse(take_until(&ahead, ';'));
    if (marker >= STOP_COUNT || !(stop_is_cut(marker) || marker == STOP_JOINED))
        return STOP_UNKNOWN;
    *frames = ahead;
    return marker;
}

static struct survey survey_lines(struct span bytes)
{
    struct survey survey = {0};
    struct lines lines = {.rest = cursor_over(bytes)};
    struct line line, shorter;
    for (struct span text; next_line(&lines, &text);) {
        if (!parse_line(text, &line)) {
            survey.first_skipped = survey.skipped++ ? survey.first_skipped : lines.number;
            continue;
        }
        survey.stacks++;
        survey.with_two_counts += parse_line(line.stack, &shorter);
        survey.has_fractions |= line.has_fraction;
        survey.total += line.exact_count;
        struct cursor frames = cursor_over(line.stack);
        if (take_markers(&frames) != STOP_UNKNOWN)
            continue;
        take_until(&frames, ';');
        survey.has_owners |= take_markers(&frames) != STOP_UNKNOWN;
    }
    return survey;
}

static string_id intern_span(struct profile *profile, struct span text)
{
    return strings_intern_sized(&profile->strings, (const char *)text.bytes, text.size);
}

/* The stackcollapse scripts mark the kernel's frames with a suffix. */
static frame_id intern_frame(struct profile *profile, struct span name)
{
    struct function function = {.symbol = intern_span(profile, name)};
    if (span_starts_with(span_from(name, (uint64_t)name.size - 4), "_[k]", 4))
        function.module = row_set_intern(&profile->modules, (struct module){.kind = BINARY_KERNEL});
    struct frame frame = {.function = row_set_intern(&profile->functions, function)};
    return row_set_intern(&profile->frames, frame);
}

/* The first frame of a line can have escapes, and is then put in @p unescaped. */
static struct span take_frame(struct cursor *frames, bool is_first, struct buffer *unescaped)
{
    struct span name = take_until(frames, ';');
    return is_first && folded_put_unescaped(unescaped, name) ? buffer_span(unescaped)
                                                             : trimmed(name);
}

/* False if it is too deep. */
static bool read_stack(struct profile *profile, struct span stack, bool has_owner,
                       struct sample *sample)
{
    struct cursor frames = cursor_over(stack);
    SCOPED(buffer) struct buffer unescaped = {0};
    if (has_owner) {
        string_id comm = intern_span(profile, take_frame(&frames, true, &unescaped));
        if (!unescaped.count && strcmp(profile_text(profile, comm), FOLDED_NO_NAME) == 0)
            comm = 0;
        sample->thread = row_set_intern(
            &profile->threads,
            (struct thread){.pid = -1, .tid = -1, .comm = comm, .process_name = comm});
    }
    sample->stop = take_markers(&frames);
    for (size_t depth = 0; frames.left && depth < MAX_FRAMES; depth++) {
        struct span name = take_frame(&frames, frames.at == stack.bytes, &unescaped);
        if (!name.size)
            continue;
        struct stack node = {.caller = sample->stack, .frame = intern_frame(profile, name)};
        sample->stack = profile_intern_stack(profile, node);
    }
    return !frames.left;
}

static void add_notes(const char *path, const struct survey *survey, struct profile *profile)
{
    OWNED_MEMORY char *skipped = string_format(
        "%s: skipped %zu of its lines, from line %zu, for want of a stack and a count", path,
        survey->skipped, survey->first_skipped);
    if (survey->skipped)
        profile_add_note(profile, "import", skipped);
    if (survey->has_fractions)
        profile_add_note(profile, "import",
                         "counts with fractions are rounded; periods and shares keep six decimals");
    if (survey->with_two_counts == survey->stacks && survey->stacks > 1)
        profile_add_note(profile, "import",
                         "every line ends in two numbers: the last is taken as its count");
}

struct error *folded_text_read(struct span bytes, const char *path, struct profile *profile,
                               const struct sink *sink)
{
    struct survey survey = survey_lines(bytes);
    if (survey.total * (survey.has_fractions ? FRACTION_SCALE : 1) >= (double)MAX_TOTAL)
        return error_new("%s has counts that add up to more than the limit of %s", path,
                         survey.has_fractions ? "9e12, as they have fractions" : "9e18");
    add_notes(path, &survey, profile);
    event_id event =
        row_set_intern(&profile->events, (struct event){.name = profile_intern(profile, "samples"),
                                                        .type = PERF_TYPE_SOFTWARE,
                                                        .config = PERF_COUNT_SW_DUMMY,
                                                        .flags = EVENT_UNNAMED});
    struct lines lines = {.rest = cursor_over(bytes)};
    struct line line;
    for (struct span text; next_line(&lines, &text);) {
        if (!parse_line(text, &line) || !line.count)
            continue;
        struct sample sample = {.event = event, .cpu = -1, .repeats = line.count - 1};
        sample.period = survey.has_fractions ? (uint64_t)llround(line.exact_count * FRACTION_SCALE)
                                             : line.count;
        if (!read_stack(profile, line.stack, survey.has_owners, &sample))
            return error_new("%s has a stack deeper than the limit of %d frames, at line %zu", path,
                             MAX_FRAMES, lines.number);
        if (sink->sample)
            sink->sample(sink->context, &sample);
    }
    return NULL;
}
