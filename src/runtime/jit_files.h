/* The perf map and the jitdump of one program, followed as they grow. */
#pragma once

#include "profile/profile.h"
#include "runtime/jit_frames.h"

#include <sys/types.h>

enum { JIT_LARGEST_RECORD = 64 << 20 };

/** What the files of all processes share. Set the first two fields. */
struct jit_origin {
    bool is_live;
    const char *symfs;    /* or NULL */
    uint32_t last_serial; /* of the files that have been read */
};

struct jit_file {
    char *path; /* as the process sees it; NULL until it is known */
    bool is_dump;
    bool is_buffered; /* it has been seen empty, or to end within an entry */
    int fd;
    uint32_t serial; /* changes when it starts afresh */
    uint64_t size, used_size, changed_wall_ns;
    uint64_t hash;      /* of what has been used of a map */
    struct buffer tail; /* the end of what has been used */
    struct jit_table table;
};

struct jit_process {
    struct jit_origin *origin;
    int32_t pid;
    bool has_own_pids;
    uid_t user;
    uint64_t start_ticks, start_wall_ns; /* 0 for a process that was never seen alive */
    uint64_t read_ns, ended_ns;
    int64_t clock_lead_ns;                 /* of its monotonic clock over Sonde's */
    uint64_t dump_found_ns;                /* the time of a sample that had its jitdump mapped */
    uint64_t stretch_ns, first_stretch_ns; /* the latter since the jitdump last grew */
    size_t mapping_count;                  /* when they were last searched for a jitdump */
    struct jit_file map, dump;
    struct jit_frames frames;
    struct jit_file old_map; /* the table alone, for samples from before the map was rewritten */
    uint64_t rewritten_ns;
    struct jit_process *before; /* the program that it ran before its last exec, or NULL */
    uint64_t exec_ns, exec_wall_ns, first_sample_ns;
};

struct jit_process *jit_process_create(struct jit_origin *origin, int32_t pid);
/** With the programs before it. */
void jit_process_destroy(struct jit_process *process);
/** Read what the files have gained. Those that are refused get a note in @p profile. */
void jit_process_read_files(struct jit_process *process, struct profile *profile);

/** Whether the files can gain nothing more. */
static inline bool jit_process_is_complete(const struct jit_process *process)
{
    return process->ended_ns && process->ended_ns <= process->read_ns;
}
