/*
 * libsonde-reach: note which code of this process runs, by sampling each thread on its own CPU
 * time. Link with `pkg-config --libs sonde-reach`; read the dumps with `sonde reach`.
 *
 * Any thread may call these functions. Only sonde_reach_is_enabled() is async-signal-safe. Those
 * that return int give 0, or an errno value that sonde_reach_error() explains.
 */
#ifndef SONDE_REACH_H
#define SONDE_REACH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SONDE_REACH_API __attribute__((visibility("default")))

/** Zero in a field asks for its default. Later versions add fields at the end. */
struct sonde_reach_options {
    size_t size;             /* sizeof(struct sonde_reach_options) */
    const char *directory;   /* for dumps, made if it is missing; by default none is written */
    uint32_t interval_us;    /* a thread's CPU time between samples; by default 10 ms */
    uint32_t dump_period_ms; /* by default 30 s */
    int signal;              /* by default SIGURG */
    uint32_t reserved;       /* 0 */
};

/** In C: `sonde_reach_start(&SONDE_REACH_OPTIONS(.directory = "dumps"))`. */
#define SONDE_REACH_OPTIONS(...)                                                                   \
    ((struct sonde_reach_options){.size = sizeof(struct sonde_reach_options), __VA_ARGS__})

/** A program or a library that is loaded, or was. */
struct sonde_reach_module {
    const char *path;
    const uint8_t *build_id;
    size_t build_id_size;      /* 0 where it has none */
    uint64_t code_hash;        /* its identity where it has no build id */
    uintptr_t load_bias;       /* what the loader last added to its ELF addresses */
    const uint64_t *addresses; /* the ELF addresses that were reached, rising */
    size_t address_count;
};

struct sonde_reach_snapshot {
    uint64_t samples;
    uint64_t unplaced; /* those of the samples that no module is known to hold */
    const struct sonde_reach_module *const *modules;
    size_t module_count;
};

/**
 * Sample every thread, present and future, here and in forked children. @p options may be NULL.
 * EBUSY: the signal has a handler. EALREADY: sampling is on. EINVAL: an option is wrong.
 * EPERM: the program has entered a seccomp sandbox. With the static library, stop before it does.
 * A failure leaves the process as it was.
 */
SONDE_REACH_API int sonde_reach_start(const struct sonde_reach_options *options);

/**
 * End sampling, give the signal its former action, and write the dump if there is a directory.
 * What was reached is kept, and a later start adds to it. Without a start, it does nothing.
 */
SONDE_REACH_API int sonde_reach_stop(void);

/** 1 while sampling is on; 0 before, after, and once the program has taken the signal over. */
SONDE_REACH_API int sonde_reach_is_enabled(void);

/** Copy what has been reached so far. Release it with sonde_reach_snapshot_free(). */
SONDE_REACH_API int sonde_reach_snapshot(struct sonde_reach_snapshot **out);
/** NULL is allowed. */
SONDE_REACH_API void sonde_reach_snapshot_free(struct sonde_reach_snapshot *snapshot);

/** Replace the file @p path atomically with a dump. NULL means this process's own dump. */
SONDE_REACH_API int sonde_reach_dump(const char *path);

/** One line on the calling thread's last failure, valid until its next. Never NULL. */
SONDE_REACH_API const char *sonde_reach_error(void);

#ifdef __cplusplus
}
#endif

#endif
