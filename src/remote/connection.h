/* The host's side of reaching a target: find out what it is, bring the agent, and start it. */
#pragma once

#include "base/clock.h"
#include "remote/client.h"
#include "remote/link.h"

#define DEFAULT_SILENCE_NS (30 * NS_PER_SECOND)

struct remote_settings {
    struct address address;
    bool prepare, sudo, no_start, by_simpleperf;
    const char *app;     /* a package that app_check_name() has passed, or NULL */
    uint64_t silence_ns; /* after which either side gives the other up; 0 for the default */
};

struct connection_hooks {
    int signals; /* from signals_watch() */
    void (*say)(const char *line);
    void (*progress)(const char *line);
};

/** Zero is a closed connection. */
struct connection {
    struct client *client;
    struct link *link;
};

/** Errors begin with the address. */
MUST_CHECK struct error *connection_open(struct connection *connection,
                                         const struct remote_settings *settings,
                                         const struct connection_hooks *hooks);
/** Turn an error from link_wait() into one for the user. NULL passes through. */
MUST_CHECK struct error *connection_lost(struct connection *connection, struct error *cause);
/** Drop it without waiting for the agent. */
void connection_abandon(struct connection *connection);
/** Unless the link is lost, this waits for the agent to end what it runs, and then itself. */
void connection_deinit(struct connection *connection);
