#include "cli/view/top_annotation.h"

#include "base/text.h"
#include "cli/view/annotate_print.h"
#include "report/annotation_sources.h"

static char *listing_of(const struct annotator *annotator, const struct hot_function *hot)
{
    SCOPED(annotation) struct annotation annotation = {0};
    OWNED(error) struct error *error = annotation_init(&annotation, annotator, hot->key);
    if (error)
        return string_format("Cannot annotate %s:\n%s", annotator->pattern, error->message);
    SCOPED(sources) struct sources sources = {0};
    annotation_find_sources(&annotation, annotator->tally->profile, &sources);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return string_copy("Out of memory");
    annotate_print(
        &(struct annotated_function){
            .annotator = annotator, .hot = hot, .annotation = &annotation, .sources = &sources},
        false, out);
    fclose(out);
    return text;
}

static bool is_chosen(const struct annotator *annotator, routine_id routine,
                      const struct top_choice *function)
{
    const char *path =
        profile_text(annotator->tally->profile, names_routine(annotator->names, routine)->module);
    OWNED_MEMORY char *module = text_clean(text_file_name(path), TEXT_FOR_TERMINAL);
    return strcmp(module, function->module) == 0 &&
           strcmp(names_label(annotator->names, routine), function->label) == 0;
}

char *top_annotation(const struct tally *tally, struct names *names, const char *event,
                     const struct top_choice *function)
{
    SCOPED(measures) struct measures measures = tally_measures(tally, false);
    vector_each (measure, &measures) {
        if (strcmp(measure->name, event) != 0)
            continue;
        struct annotator annotator = {
            .tally = tally, .measure = measure, .names = names, .pattern = function->label};
        OWNED_VECTOR hot_functions found = annotator_find(&annotator);
        vector_each (hot, &found)
            if (is_chosen(&annotator, hot->routine, function))
                return listing_of(&annotator, hot);
    }
    return string_format("There are no recent samples in code of %s", function->label);
}
