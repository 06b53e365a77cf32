/* The binaries that recordings or a VTune result need. Zero is an empty list. */
#pragma once

#include "base/build_id.h"
#include "base/error.h"
#include "base/strings.h"

/** A binary is known by its build id, else by the hash of its code. Zero is unknown. */
struct binary_identity {
    struct build_id build_id;
    uint64_t code_hash;
};

bool binary_identity_is_known(const struct binary_identity *identity);
bool binary_identity_matches(const struct binary_identity *wanted,
                             const struct binary_identity *found);

/** Its texts belong to the list. */
struct wanted_file {
    const char *path; /* on the target; or the kernel's name */
    struct binary_identity identity;
    const char *copy; /* a file here that VTune took for it, or NULL */
    bool is_kernel;
    bool is_from_here; /* its recording was made on this machine */
    bool has_samples;
    bool is_handled;       /* for the list's user */
    size_t next_same_path; /* an index plus one */
};

struct wanted_files {
    VECTOR(struct wanted_file) all;
    struct strings texts;
    VECTOR(size_t) first_by_path; /* an index plus one */
    char *damage;                 /* why a recording could be read only in part, or NULL */
};

/** The entry for this build of @p path, which may be new; NULL for what is no lasting file. */
struct wanted_file *wanted_files_add(struct wanted_files *wanted_files, const char *path,
                                     const struct binary_identity *identity);
/**
 * Add what is mapped in a recording of any kind, and mark what occurs in its stacks. Without a
 * @p symfs this learns the identities. @p wants_binaries is set if stacks in it end for want of a
 * binary: read again with a @p symfs that has more, they may lead to further ones.
 */
MUST_CHECK struct error *wanted_files_add_recording(struct wanted_files *wanted_files,
                                                    const char *path, const char *symfs,
                                                    bool *wants_binaries);
MUST_CHECK struct error *wanted_files_add_vtune(struct wanted_files *wanted_files,
                                                const char *result_directory);
void wanted_files_deinit(struct wanted_files *wanted_files);
