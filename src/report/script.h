/* Every sample, as `perf script` lays it out or as one JSON object a line. */
#pragma once

#include "base/json.h"
#include "profile/names.h"
#include "report/script_fields.h"

#include <stdio.h>

struct script_settings {
    bool json;
    unsigned fields; /* enum script_field, for text */
};

/** Set the first four fields, and leave the rest zero. */
struct script {
    const struct profile *profile;
    struct names *names;
    struct script_settings settings;
    FILE *out;
    VECTOR(struct span) frame_texts; /* each distinct frame is formatted once */
    struct arena arena;
    struct buffer text;
};

void script_write(struct script *script, const struct sample *sample);
/** The frames of @p stack, for a script that is set to JSON. */
json_t *script_frames_json(struct script *script, stack_id stack);
void script_deinit(struct script *script);
