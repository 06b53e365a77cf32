/*
 * The daemon's directory of recordings. A file is called NAME-TIME[.STATE].sonde, so its state
 * changes with one rename and outlives the daemon. Other files are left alone.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "daemon/log.h"

enum spool_state { SPOOL_OPEN, SPOOL_PUSHED, SPOOL_REFUSED, SPOOL_CLOSED, SPOOL_STATE_COUNT };

struct spool_file {
    char *stem; /* NAME-TIME */
    enum spool_state state;
    uint64_t bytes;
    uint32_t failed_pushes;
};

#define SPOOL_NO_LIMIT UINT64_MAX

struct spool_settings {
    const char *directory;
    uint64_t max_bytes; /* or SPOOL_NO_LIMIT */
    bool is_pushed;     /* so a closed file that is removed is a loss */
    daemon_log *log;
};

struct spool {
    struct spool_settings settings;
    VECTOR(struct spool_file) files; /* all but the open ones, oldest first */
    uint64_t bytes, dropped;         /* the latter counts files that were removed unpushed */
    size_t counts[SPOOL_STATE_COUNT];
    uint64_t last_stamp_us;
    /* Above the first, pushed files are removed. Above the second, any are. */
    uint64_t soft_limit, hard_limit;
    bool is_push_failing; /* set by the pusher: files that wait are kept until it is */
    int fd;
};

/** Make the directory if need be, lock it, and close the files that a killed daemon left open. */
MUST_CHECK struct error *spool_create(const struct spool_settings *settings, struct spool **out);
void spool_destroy(struct spool *spool);

/** Refuse a session's name that is not safe as the start of a file's name. */
MUST_CHECK struct error *spool_check_name(const char *name);
/** The caller frees these two. */
char *spool_new_stem(struct spool *spool, const char *name);
char *spool_path(const struct spool *spool, const char *stem, enum spool_state state);

/** Take in an open file whose writer has done with it. It need not exist. */
void spool_close(struct spool *spool, const char *stem);
/** NULL if it has been removed. Valid until the spool changes. */
struct spool_file *spool_find(struct spool *spool, const char *stem);
void spool_set_state(struct spool *spool, struct spool_file *file, enum spool_state state);
/** The size above which some files are removed. */
uint64_t spool_limit(const struct spool *spool);
/** How large the open files may grow together. */
uint64_t spool_max_open_bytes(const struct spool *spool);
/** Remove files, pushed ones first, until they fit the limits together with @p open_bytes. */
void spool_trim(struct spool *spool, uint64_t open_bytes);
