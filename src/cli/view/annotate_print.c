#include "cli/view/annotate_print.h"

#include "base/text.h"
#include "cli/view/trust.h"
#include "profile/short_names.h"

#include <inttypes.h>

#define HOT_PERCENT 5
#define RED "\033[1;31m"
#define BLUE "\033[34m"
#define PLAIN "\033[m"

enum { HOTTEST_LINES = 8, LONGEST_WHOLE_LISTING = 200, CONTEXT = 8, COSTS_WIDTH = 17 };

struct printer {
    const struct annotated_function *function;
    const struct profile *profile;
    struct weight whole; /* the function's, with what it calls */
    bool has_colours;
    FILE *out;
};

static const char *module_path(const struct annotated_function *function)
{
    const struct annotator *annotator = function->annotator;
    return profile_text(annotator->tally->profile,
                        names_routine(annotator->names, function->hot->routine)->module);
}

static void print_share(const struct printer *printer, struct weight part)
{
    double percent = weight_percent(part, printer->whole);
    bool is_red = printer->has_colours && percent >= HOT_PERCENT;
    if (part.samples)
        fprintf(printer->out, "%s%6.2f%%%s ", is_red ? RED : "", percent, is_red ? PLAIN : "");
    else
        fprintf(printer->out, "%8s", "");
}

static void print_cost(const struct printer *printer, struct cost cost)
{
    print_share(printer, cost.self);
    print_share(printer, cost.below);
    putc(' ', printer->out);
}

static void print_source(const struct printer *printer, string_id file, uint32_t line)
{
    const char *path = profile_text(printer->profile, file);
    OWNED_MEMORY char *text = sources_line(printer->function->sources, path, line);
    fputs(printer->has_colours ? BLUE : "", printer->out);
    print_clean(text_file_name(path), 0, printer->out);
    fprintf(printer->out, ":%" PRIu32 "%s%s%s", line, text ? "  " : "", text ?: "",
            printer->has_colours ? PLAIN : "");
}

static void print_heading(const struct printer *printer)
{
    const struct annotated_function *function = printer->function;
    const struct measure *measure = function->annotator->measure;
    fprintf(printer->out, "%s in ",
            names_label(function->annotator->names, function->hot->routine));
    print_clean(module_path(function), 0, printer->out);
    putc('\n', printer->out);
    print_clean(measure->name, 0, printer->out);
    fprintf(printer->out, ": %.2f%% self, %.2f%% with what it calls (%" PRIu64 " sample%s)\n\n",
            weight_percent(function->hot->cost.self, measure->total),
            weight_percent(printer->whole, measure->total), printer->whole.samples,
            text_plural(printer->whole.samples));
}

static void print_hottest_lines(const struct printer *printer, bool shows_all)
{
    const struct annotation *annotation = printer->function->annotation;
    if (!annotation->lines.count)
        return;
    fprintf(printer->out, "%7s %7s  Hottest lines\n", "Self", "Calls");
    size_t limit = annotation->instructions.count ? HOTTEST_LINES
                   : shows_all                    ? SIZE_MAX
                                                  : LONGEST_WHOLE_LISTING;
    for (size_t i = 0; i < MIN(annotation->lines.count, limit); i++) {
        const struct annotated_line *line = &annotation->lines.items[i];
        print_cost(printer, line->cost);
        print_source(printer, line->file, line->line);
        putc('\n', printer->out);
    }
    putc('\n', printer->out);
}

static bool is_near_samples(const struct annotation *annotation, size_t at)
{
    size_t end = MIN(at + CONTEXT + 1, annotation->instructions.count);
    for (size_t i = at - MIN(at, CONTEXT); i < end; i++) {
        if (cost_total(annotation->instructions.items[i].cost).samples)
            return true;
    }
    return false;
}

/* The target's address is there to tell it from others of its short name. */
static char *instruction_text(const struct printer *printer, const char *text)
{
    const char *target = strstr(text, " <");
    if (printer->function->has_full_names || !target || !text_ends_with(text, ">"))
        return string_copy(text);
    target += strlen(" <");
    OWNED_MEMORY char *name = string_format("%.*s", (int)strlen(target) - 1, target);
    OWNED_MEMORY char *bare = name_in_form(name, NAME_BARE);
    return string_format("%.*s%s>", (int)(target - text), text, bare);
}

static void print_instruction(const struct printer *printer,
                              const struct annotated_instruction *instruction,
                              const struct annotated_instruction *previous)
{
    const struct location *location = &instruction->location;
    if (location->line &&
        (!previous || previous->location.line != location->line ||
         previous->location.file != location->file || previous->callee != instruction->callee)) {
        fprintf(printer->out, "%*s", COSTS_WIDTH, "");
        print_source(printer, location->file, location->line);
        if (location->is_inlined || instruction->callee)
            fprintf(printer->out, "  [inlined %.60s]",
                    names_label(printer->function->annotator->names,
                                instruction->callee ?: location->routine));
        putc('\n', printer->out);
    }
    print_cost(printer, instruction->cost);
    OWNED_MEMORY char *text = instruction_text(printer, instruction->text);
    fprintf(printer->out, "%8" PRIx64 ":  %s\n", instruction->address, text);
}

static void print_gap(const struct printer *printer, size_t left_out)
{
    if (left_out)
        fprintf(printer->out, "%*s... %zu without samples (--all shows them)\n", COSTS_WIDTH, "",
                left_out);
}

void annotate_print(const struct annotated_function *function, bool shows_all, FILE *out)
{
    const struct annotation *annotation = function->annotation;
    struct printer printer = {.function = function,
                              .profile = function->annotator->tally->profile,
                              .whole = cost_total(function->hot->cost),
                              .out = out,
                              .has_colours = isatty(fileno(out)) && !getenv("NO_COLOR")};

    print_heading(&printer);
    print_hottest_lines(&printer, shows_all);
    if (!annotation->instructions.count)
        return;
    fprintf(out, "%7s %7s  Instructions\n", "Self", "Calls");
    shows_all |= annotation->instructions.count <= LONGEST_WHOLE_LISTING;
    size_t left_out = 0;
    for (size_t at = 0; at < annotation->instructions.count; at++) {
        const struct annotated_instruction *instruction = &annotation->instructions.items[at];
        if (!shows_all && !is_near_samples(annotation, at)) {
            left_out++;
            continue;
        }
        print_gap(&printer, left_out);
        print_instruction(&printer, instruction, at && !left_out ? instruction - 1 : NULL);
        left_out = 0;
    }
    print_gap(&printer, left_out);
    putc('\n', out);
}

static json_t *with_cost(json_t *object, struct cost cost)
{
    json_object_set_new(object, "self", json_count(cost.self.samples));
    json_object_set_new(object, "calls", json_count(cost.below.samples));
    return object;
}

static json_t *location_json(const struct profile *profile, string_id file, uint32_t line)
{
    return json_pack("{so so}", "file", json_text(profile_text(profile, file)), "line",
                     line ? json_integer(line) : json_null());
}

json_t *annotate_json(const struct annotated_function *function)
{
    const struct annotator *annotator = function->annotator;
    const struct profile *profile = annotator->tally->profile;
    json_t *instructions = json_array(), *lines = json_array();
    vector_each (instruction, &function->annotation->instructions) {
        json_t *item =
            location_json(profile, instruction->location.file, instruction->location.line);
        json_object_set_new(item, "address", json_sprintf("0x%" PRIx64, instruction->address));
        json_object_set_new(item, "text", json_text(instruction->text));
        if (instruction->callee) {
            const struct location *inner = &instruction->innermost;
            json_t *inlined = location_json(profile, inner->file, inner->line);
            json_object_set_new(inlined, "symbol",
                                json_text(names_plain_label(annotator->names, inner->routine)));
            json_object_set_new(item, "inlined", inlined);
        }
        json_array_append_new(instructions, with_cost(item, instruction->cost));
    }
    vector_each (line, &function->annotation->lines) {
        json_t *item = location_json(profile, line->file, line->line);
        OWNED_MEMORY char *text =
            sources_line(function->sources, profile_text(profile, line->file), line->line);
        json_object_set_new(item, "text", json_text(text));
        json_array_append_new(lines, with_cost(item, line->cost));
    }
    routine_id routine = function->hot->routine;
    json_t *json = json_pack(
        "{so so so so so}", "symbol", json_text(names_plain_label(annotator->names, routine)),
        "module", json_text(module_path(function)), "event", json_text(annotator->measure->name),
        "lines", lines, "instructions", instructions);
    const char *qualifier = names_qualifier(annotator->names, routine);
    if (*qualifier)
        json_object_set_new(json, "qualifier", json_text(qualifier));
    return with_cost(json, function->hot->cost);
}
