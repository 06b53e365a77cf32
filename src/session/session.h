/*
 * One live recording: its sources and a file. Its owner polls session_fd(), and calls
 * session_step() until session_end() says that it is over, or until the owner has had enough.
 */
#pragma once

#include "engine/settings.h"
#include "os/signals.h"
#include "pipeline/code_registry.h"
#include "runtime/hidden_code.h"
#include "session/flight_recorder.h"
#include "session/output.h"

struct session_settings {
    const struct record_settings *record;
    struct code_registry *registry;
    const char *output;  /* NULL to write nothing; see session_forget() */
    struct sink watcher; /* sees what is recorded */
    /* Where `record` is an array. Its first has the command, the clock and the duration of all. */
    size_t source_count;
    bool streams_snapshots; /* see session/snapshot_stream.h */
};

enum session_end {
    SESSION_GOES_ON,
    SESSION_COMMAND_ENDED,
    SESSION_TIME_IS_UP,
    SESSION_TARGETS_ENDED,
    SESSION_SOURCES_ENDED /* by their limits on memory; a command is left to run to its end */
};

struct session;

/** Open everything. Nothing runs yet, and the profile's notes say what the user should know. */
MUST_CHECK struct error *session_create(const struct session_settings *settings,
                                        struct session **out);
/** Start sampling, release the command, and begin the file. */
MUST_CHECK struct error *session_start(struct session *session);
/** After SESSION_COMMAND_ENDED: run the command again. After a failure, finish the session. */
MUST_CHECK struct error *session_repeat(struct session *session);
/** Readable when there is work. */
int session_fd(const struct session *session);
/** For poll(): when session_step() is due even if there is none. */
int session_timeout_ms(const struct session *session);
MUST_CHECK struct error *session_step(struct session *session);
enum session_end session_end(const struct session *session);
/** No sample of a pause is kept. It ends a --delay too. The settings must have `may_pause`. */
void session_pause(struct session *session, bool is_paused);
/**
 * Under `keep_last_ns`: write what is kept to a new file, whose @p path the caller frees, and to
 * the output. After a failure the session can go on.
 */
MUST_CHECK struct error *session_snapshot(struct session *session, char **path);
/** Of the last one, which for a finished session is its output. */
const struct snapshot_facts *session_snapshot_facts(const struct session *session);
/** Without an output, this bounds memory: the profile starts afresh, and only event ids hold. */
void session_forget(struct session *session);
/** Finish the file, and go on in a new one that stands alone. No sample falls between them. */
MUST_CHECK struct error *session_rotate(struct session *session, const char *path);
/** Whether a source's clear period has passed. The owner must then call sessions_clear(). */
bool session_wants_clearing(const struct session *session);
/** Drop the binaries, rules and parsed mappings of all @p sessions that share @p registry. */
void sessions_clear(struct session *const *sessions, size_t count, struct code_registry *registry);
/**
 * Drain the rings and finish the file, if that can still be written. Then end the command, unless
 * it ended by itself and there is no @p request.
 */
MUST_CHECK struct error *session_finish(struct session *session, struct stop_request request);
void session_destroy(struct session *session);
DEFINE_OWNED(session)

struct profile *session_profile(struct session *session);
const struct summary *session_summary(const struct session *session);
/** Of a finished session. */
struct hidden_code session_hidden_code(const struct session *session);
/** The notes that hold for the whole session, whatever the file. NULL past the last. */
const char *session_lasting_note(const struct session *session, size_t index);
const struct output *session_output(const struct session *session);
/** To the present file. */
uint64_t session_bytes_written(const struct session *session);
/** Of a command that ended by itself. */
int session_command_status(const struct session *session);
