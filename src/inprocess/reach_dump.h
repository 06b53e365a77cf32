#pragma once

#include "sonde/reach.h"

/** What a dump says of the process that wrote it. */
struct dump_run {
    uint64_t id, started_wall_ns;
    uint32_t pid;
    char name[16];
};

/** Describe this process, under a new id. */
struct dump_run sonde_dump_new_run(void);
/** Replace the file @p path atomically. 0, or an errno value. */
int sonde_dump_write(const char *path, const struct dump_run *run,
                     const struct sonde_reach_snapshot *snapshot);
