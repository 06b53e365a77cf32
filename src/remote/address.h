/* Where a target is: ssh://[USER@]HOST[:PORT] or adb://[SERIAL]. */
#pragma once

#include "base/error.h"

enum transport { TRANSPORT_SSH, TRANSPORT_ADB };

/** No part of one can be taken for an option. Zero is "none". */
struct address {
    const char *url;
    enum transport transport;
    char *name; /* [USER@]HOST, or a serial, which is empty where adb is to choose */
    char *port; /* or NULL */
};

/** @p url is borrowed. */
MUST_CHECK struct error *address_parse(struct address *address, const char *url);
void address_deinit(struct address *address);
