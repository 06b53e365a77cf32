/* An annotated function, for people or as JSON. */
#pragma once

#include "base/json.h"
#include "report/annotation.h"
#include "report/sources.h"

struct annotated_function {
    const struct annotator *annotator;
    const struct hot_function *hot;
    const struct annotation *annotation;
    struct sources *sources;
    bool has_full_names; /* of the targets of instructions */
};

/** Without @p shows_all, long stretches without samples are left out. */
void annotate_print(const struct annotated_function *function, bool shows_all, FILE *out);
json_t *annotate_json(const struct annotated_function *function);
