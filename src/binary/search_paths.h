/* Where a binary and the files that go with it may be. Whatever is found there must be verified. */
#pragma once

#include "binary/symfs_index.h"
#include "elf/image.h"

enum downloads { DOWNLOAD_NOTHING, DOWNLOAD_BINARIES, DOWNLOAD_ALL };

struct file_search {
    const char *symfs;               /* a directory that stands for the target's root, or NULL */
    struct symfs_index *symfs_index; /* of that directory, or NULL */
    enum downloads downloads;        /* from the servers in DEBUGINFOD_URLS */
    int32_t live_pid;                /* a process whose view of the files comes first, or 0 */
};

/** Paths, in the order in which to try them. Zero is an empty list. */
struct search_paths {
    char **items;
    size_t count, capacity;
};

/** The absolute @p path: as the live process sees it, under the symfs, and as we see it. */
void search_paths_add_rooted(struct search_paths *candidates, const struct file_search *search,
                             const char *path);
/** @p name in the directory of @p image, unless that is NULL or has no file. */
void search_paths_add_beside(struct search_paths *candidates, const struct image *image,
                             const char *name);
/** What simpleperf's build_id_list gives for @p id, and a file of that name atop the symfs. */
void search_paths_add_simpleperf(struct search_paths *candidates, const struct file_search *search,
                                 const struct build_id *id, const char *path);
/** Every file under the symfs that has @p id. The first call reads the whole tree, so try it last.
 */
void search_paths_add_indexed(struct search_paths *candidates, const struct file_search *search,
                              const struct build_id *id);
/** The entry for @p id in the trees of debug files, with @p suffix: "" or ".debug". */
void search_paths_add_build_id(struct search_paths *candidates, const struct file_search *search,
                               const struct build_id *id, const char *suffix);
/** The @p item of @p id in perf's build-id cache: "elf", "debug", "vdso" or "kallsyms". */
void search_paths_add_perf_cache(struct search_paths *candidates, const struct file_search *search,
                                 const struct build_id *id, const char *item);
/** The numbered backups of @p path, in which `sonde symfs` keeps earlier builds. */
void search_paths_add_backups(struct search_paths *candidates, const char *path);
/** The path of one of them. They count from 1. The caller frees it. */
char *search_paths_backup_path(const char *path, unsigned number);
void search_paths_deinit(struct search_paths *candidates);
