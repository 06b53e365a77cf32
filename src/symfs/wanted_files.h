/* The binaries that recordings or a VTune result need. Zero is an empty list. */
#pragma once

#include "base/build_id.h"
#include "base/error.h"
#include "base/strings.h"

/** A binary is known by its build id, else by the hash of its code. Zero is unknown. */
struct identity {
    struct build_id build_id;
    uint64_t code_hash;
};

bool identity_is_known(const struct identity *identity);
bool identity_matches(const struct identity *wanted, const struct identity *found);

/** Its texts belong to the list. */
struct need {
    const char *path; /* on the target; or the kernel's name */
    struct identity identity;
    const char *copy; /* a file here that VTune took for it, or NULL */
    bool is_kernel;
    bool is_from_here; /* its recording was made on this machine */
    bool has_samples;
    bool is_settled;       /* for the list's user */
    size_t next_same_path; /* an index plus one */
};

struct needs {
    VECTOR(struct need) all;
    struct strings texts;
    VECTOR(size_t) first_by_path; /* an index plus one */
    char *damage;                 /* why a recording could be read only in part, or NULL */
};

/** The entry for this build of @p path, which may be new; NULL for what is no lasting file. */
struct need *needs_add(struct needs *needs, const char *path, const struct identity *identity);
/**
 * Add what is mapped in a recording of any kind, and mark what occurs in its stacks. Without a
 * @p symfs this learns the identities. @p wants_binaries is set if stacks in it end for want of a
 * binary: read again with a @p symfs that has more, they may lead to further ones.
 */
MUST_CHECK struct error *needs_add_recording(struct needs *needs, const char *path,
                                             const char *symfs, bool *wants_binaries);
MUST_CHECK struct error *needs_add_vtune(struct needs *needs, const char *result_directory);
void needs_deinit(struct needs *needs);
