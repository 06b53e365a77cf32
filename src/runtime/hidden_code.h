/* The samples that do not tell which of the user's functions ran, by the runtime that is to blame.
 */
#pragma once

#include "profile/names.h"
#include "profile/summary.h"
#include "runtime/runtimes.h"

enum { MAX_SHOWN_FILE_NAME_BYTES = 96 };

/** Counts of samples, by their leaf. Zero is empty. It outlives the profile's segments. */
struct hidden_code {
    uint64_t samples; /* all that were looked at */
    struct runtime_samples {
        uint64_t interpreted, unnamed;
        uint64_t in_doubt, inexact; /* by their innermost managed frame */
        uint64_t cut;               /* their stacks end in its generated code */
    } by_runtime[RUNTIME_COUNT];
    uint64_t unnamed_in_kernel, unnamed_in_files;
    uint64_t most_in_one_file;
    char file_name[MAX_SHOWN_FILE_NAME_BYTES]; /* of that one */
};

struct hidden_code_source {
    const struct profile *profile;
    const struct summary *summary;
    struct names *names;    /* for a reader, which may find names that the recorder did not */
    struct span late_names; /* for the recorder: those of this segment, as a chunk has them */
};

/** Add the samples that the summary has seen in the profile's present segment. */
void hidden_code_add(struct hidden_code *code, const struct hidden_code_source *source);
/** For a reader, once it has read all. */
struct hidden_code hidden_code_find(const struct profile *profile, const struct summary *summary,
                                    struct names *names);
