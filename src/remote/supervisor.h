/* The agent's side of a job: an ordinary Sonde runs it as a child, and all its output goes home. */
#pragma once

#include "remote/app.h"
#include "remote/link.h"

/**
 * Run the job in the message @p request to its end. If the link is lost, or SIGHUP comes through
 * @p signals, the child and all that it started are ended. The link must not use descriptors 0
 * to 2.
 */
MUST_CHECK struct error *supervise(struct link *link, int signals, struct app_starter *starter,
                                   struct span request, int *status);
