/*
 * What a session has recorded, and its way to the output: segments, snapshots and rotated files.
 * It knows nothing of where the samples come from.
 */
#pragma once

#include "pipeline/late_names.h"
#include "profile/writer.h"
#include "runtime/hidden_code.h"
#include "session/flight_recorder.h"
#include "session/heap_sums.h"
#include "session/output.h"
#include "session/sorter.h"

struct journal_settings {
    const char *output; /* NULL to write nothing */
    struct sink watcher;
    struct jit *jit;
    uint64_t keep_last_ns;
    bool streams_snapshots, has_several_sources;
    /* The profile has begun afresh: of its ids, only those of events still hold. */
    void (*restarted)(void *context, bool is_new_file);
    void *context;
};

struct lasting_note {
    char *kind, *text;
};

struct journal {
    struct journal_settings settings;
    struct profile profile;
    struct summary summary;
    struct hidden_code earlier_code;   /* of the segments that have ended */
    VECTOR(struct lasting_note) notes; /* each file has them */

    struct output output;
    uint64_t deadline_ns; /* of a write to a stream; what is left then is the output's backlog */
    struct writer *writer;
    struct sink writer_sink;
    bool has_write_failed;
    struct flight_recorder flight_recorder;
    struct snapshot_facts snapshot;
    struct heap_sums heap;
    struct late_names late_names;
    struct buffer resolved_names; /* those of them that this segment has got */
    struct sorter sorter;         /* for the writer, where there are several sources */
};

/** Of zeroed storage. Deinit it after a failure too. */
MUST_CHECK struct error *journal_init(struct journal *journal,
                                      const struct journal_settings *settings);
void journal_deinit(struct journal *journal);

struct sink journal_sink(struct journal *journal);
/** For the later files and snapshots: the present profile has it already. */
void journal_keep_note(struct journal *journal, const char *kind, const char *text);
/** Write what has come, and begin a segment if this one is large. */
MUST_CHECK struct error *journal_flush(struct journal *journal);
void journal_forget(struct journal *journal);
MUST_CHECK struct error *journal_rotate(struct journal *journal, const char *path, int clock);

/** Snapshots, of the heap and of the flight recorder. The caller frees @p path. */
MUST_CHECK struct error *journal_save_heap(struct journal *journal, uint64_t end_ns, char **path);
MUST_CHECK struct error *journal_save_kept(struct journal *journal, uint64_t end_ns, char **path);

/** Write the last chunks, and close the output unless it has a backlog. */
MUST_CHECK struct error *journal_finish(struct journal *journal, uint64_t end_ns);
/** This waits for the stream's reader. */
MUST_CHECK struct error *journal_write_backlog(struct journal *journal);
struct hidden_code journal_hidden_code(const struct journal *journal);
