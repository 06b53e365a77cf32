/* Finds the file behind a mapping, proves that it is the right one, and opens each only once. */
#pragma once

#include "binary/binary.h"

/** A mapping, as the kernel or a recording describes it. What is unknown is 0. */
struct binary_query {
    const char *path;
    struct build_id build_id;
    uint64_t code_hash; /* see image_code_hash() */
    uint64_t inode;
    uint64_t start, size, file_offset;
    int32_t live_pid;        /* a process on this machine whose view of the files comes first */
    uint64_t mapped_wall_ns; /* a file written after this time is not the one that was mapped */
    /* Each boot has a vDSO for each word size. Without one, only a build id finds it. */
    uint8_t word_size;
    bool is_of_this_boot; /* which `live_pid` implies */
};

struct binary_store_settings {
    const char *symfs; /* a directory that stands for the target's root, or NULL */
    enum downloads downloads;
    bool needs_proof; /* a file that a query does not identify is taken only from the symfs */
};

struct binary_store;

/** The strings of @p settings must outlive the store. */
struct binary_store *binary_store_create(const struct binary_store_settings *settings);
void binary_store_destroy(struct binary_store *store);
DEFINE_OWNED(binary_store)

/** Never NULL: a binary that was not found says so itself. The store owns it. */
struct binary *binary_store_find(struct binary_store *store, const struct binary_query *query);
/** A binary that takes over @p image, for which the caller vouches. NULL if that is. */
struct binary *binary_store_adopt(struct binary_store *store, const char *path,
                                  enum binary_kind kind, struct image *image);
/** The table for @p path, made on first use. The store owns it. */
struct recorded_table *binary_store_add_recorded(struct binary_store *store, const char *path,
                                                 const struct recorded_layout *layout);
/** The table for @p path, or NULL. */
struct recorded_table *binary_store_find_recorded(struct binary_store *store, const char *path);
/** Where it looks, for files that no mapping names. Valid for as long as the store. */
struct file_search binary_store_search(const struct binary_store *store);
size_t binary_store_count(const struct binary_store *store);
/** Give back the pages of the files that have been read. They are read again on need. */
void binary_store_release_pages(const struct binary_store *store);
