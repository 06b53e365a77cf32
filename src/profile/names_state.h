/* What names.c and routine_labels.c share. Private to them. */
#pragma once

#include "profile/module_files.h"
#include "profile/routines.h"
#include "profile/short_names.h"

struct label {
    const char *qualifier, *text;
};

struct names {
    struct profile *profile;
    struct name_settings settings;
    struct routines routines;
    VECTOR(const struct locations *) by_frame;
    VECTOR(string_id) readable_by_symbol;
    VECTOR(uint8_t) linkage_by_symbol;
    VECTOR(struct label) labels;
    struct short_names short_names;
    routine_id shortened_routines;         /* so many are among those */
    VECTOR(const char *) region_positions; /* by routine; NULL until known */
    frame_id shown_frames;                 /* those below have had their chance to clash */
    struct buffer shown_stacks;            /* empty for all */
    struct module_files files;
    source_frame_list source_frames;
    struct map strings_by_address; /* of the debug information's, which do not move */
    struct arena arena;

    /* For functions that were recorded without what tells namesakes apart. */
    struct map starts_by_symbol;
    function_id known_functions;
    VECTOR(uint8_t) address_verdicts; /* by function: 0 until known, then 1 more than the answer */
};
