/*
 * The daemon's socket, from both ends. A connection carries one request and one reply, each a JSON
 * object on one line. docs/daemon.md describes them.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

#include <poll.h>

enum { CONTROL_VERSION = 1 };

/** Add the results to @p reply, or fail. The request's version has been checked. */
typedef struct error *control_handler(void *context, json_t *request, json_t *reply);

typedef VECTOR(struct pollfd) poll_list;

struct control;

/** Listen at @p path, in place of a socket that nobody listens at. It must outlive the control. */
MUST_CHECK struct error *control_create(const char *path, control_handler *handler, void *context,
                                        struct control **out);
/** It removes the socket. */
void control_destroy(struct control *control);

/** Append what to poll. Returns the monotonic time at which control_step() is due in any case. */
uint64_t control_prepare(const struct control *control, poll_list *list);
/** Serve what is ready among @p polled, which control_prepare() appended. It never waits. */
void control_step(struct control *control, const struct pollfd *polled);

/** The client: send @p request, which it releases, and wait. A refusal becomes the error. */
MUST_CHECK struct error *control_call(const char *path, json_t *request, json_t **reply);
