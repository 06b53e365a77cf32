/* The ELF files anywhere under a symfs, by build id. The tree is read once, on first use. */
#pragma once

#include "base/build_id.h"
#include "base/once.h"
#include "base/vector.h"

struct symfs_file {
    struct build_id build_id;
    char *path;
};

typedef VECTOR(struct symfs_file) symfs_file_list;

/** Set `root`, which it borrows, and leave the rest zero. */
struct symfs_index {
    const char *root;
    symfs_file_list files;
    struct once once;
};

/** Those that have a build id, nearest to the root first. Any thread. */
const symfs_file_list *symfs_index_files(struct symfs_index *index);
void symfs_index_deinit(struct symfs_index *index);
