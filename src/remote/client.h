/*
 * A shell on the target, through the user's own ssh or adb.
 *
 * The client has a process group of its own, so Ctrl-C does not reach it. If it stops because it
 * wants the terminal, as ssh does for a password, it has the terminal until the target answers.
 */
#pragma once

#include "base/cursor.h"
#include "remote/address.h"

/** Begins a line that answers client_ask(). A login may print anything else before it. */
#define ANSWER_PREFIX "sonde-answer:"

struct client_settings {
    const struct address *address;
    int signals;                   /* from signals_watch(): a request ends any wait in an error */
    void (*say)(const char *line); /* what the client itself has to say */
};

struct client;

MUST_CHECK struct error *client_open(const struct client_settings *settings, struct client **out);
/**
 * Have the shell run @p script, and wait for an answer, which the caller frees. The shell reads
 * ahead, so a script must answer before anything is sent that is meant for a program that it runs.
 */
MUST_CHECK struct error *client_ask(struct client *client, const char *script, char **answer);
/** Send @p bytes and then the end of the input, and wait for an answer. */
MUST_CHECK struct error *client_finish_with(struct client *client, struct span bytes,
                                            char **answer);
/** The descriptors stay the client's. Neither blocks. */
int client_read_fd(const struct client *client);
int client_write_fd(const struct client *client);
/** Why the connection has ended: in the client's words, or else as @p otherwise. */
MUST_CHECK struct error *client_failure(struct client *client, const char *otherwise);
/** End the input, and give the far side time to end by itself. */
void client_hang_up(struct client *client);
/** A client that still runs is ended. */
void client_destroy(struct client *client);
DEFINE_OWNED(client)

/** @p text as one word for a shell. The caller frees it. */
char *shell_quote(const char *text);
