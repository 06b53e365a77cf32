/* The files in which a probe may be meant to go: the targets' programs, then their libraries. */
#pragma once

#include "base/map.h"
#include "binary/store.h"
#include "os/targets.h"

struct probed_file {
    struct binary *binary; /* it has an image */
    int fd;
    char *kernel_path; /* of `fd`, so that the kernel probes the very file that was read */
};

typedef VECTOR(const struct probed_file *) probed_file_list;

/** Set the first two fields, and leave the rest zero. */
struct probed_files {
    const struct targets *targets;
    char *const *command; /* or NULL */

    struct binary_store *store;
    struct map by_inode; /* it owns the files */
    probed_file_list programs, libraries;
    bool has_programs, has_libraries;
};

const probed_file_list *probed_files_programs(struct probed_files *files);
const probed_file_list *probed_files_libraries(struct probed_files *files);
/** By a path, or by the name of one of those above ("libc" will do), or as the shell finds it. */
MUST_CHECK struct error *probed_files_named(struct probed_files *files, const char *name,
                                            probed_file_list *out);
void probed_files_deinit(struct probed_files *files);
