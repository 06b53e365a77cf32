/* Where in its code a program was seen, by samples or by branch stacks. Compilers need no more. */
#pragma once

#include "export/export.h"
#include "export/perf_addresses.h"

enum sighting_kind {
    SIGHTING_SAMPLE, /* at `from` */
    SIGHTING_BRANCH,
    SIGHTING_RUN, /* straight on, up to and with the instruction at `to` */
};

struct sighting {
    uint64_t from, to; /* the binary's ELF addresses; 0 outside it */
    uint64_t count, mispredicted;
    enum sighting_kind kind;
};

struct sighting_key {
    uint64_t from, to; /* in their modules' own addresses */
    module_id from_module, to_module;
    event_id event;
    uint32_t kind;
};

struct sighting_count {
    uint64_t count, mispredicted;
};

struct code_samples {
    const struct export_context *context;
    struct tally by_event;
    struct perf_addresses addresses;
    ROW_SET(struct sighting_key) keys;
    VECTOR(struct sighting_count) counts; /* by key */
    VECTOR(bool) is_program;              /* by module: the first that a process mapped */
    struct map has_program;               /* by pid */
    struct binary_store *store;

    /* From code_samples_finish(). */
    struct binary *binary;
    bool has_branches;                 /* then no sighting is a sample */
    VECTOR(struct sighting) sightings; /* several can be equal but for their counts */
};

/** Returns the sink that feeds it. */
struct sink code_samples_init(struct code_samples *samples, const struct export_context *context);
/** Choose the binary, and the first event that tells where code ran. It fails if there is none. */
MUST_CHECK struct error *code_samples_finish(struct code_samples *samples);
void code_samples_deinit(struct code_samples *samples);
