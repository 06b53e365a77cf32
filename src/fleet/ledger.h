/* How much of a recording a server has accepted, for servers that cannot tell for themselves. */
#pragma once

#include "base/error.h"

/** A file that grows goes in instalments. Each is a range of its sample records, sent in pieces. */
struct instalment {
    uint64_t first, end; /* equal if all before them are sent, and no more are begun */
    uint64_t accepted_pieces;
};

/** Set `fd` to -1 first. While it is open, other pushes of the recording to that server wait. */
struct ledger {
    int fd;
    struct instalment current;
};

MUST_CHECK struct error *ledger_init(struct ledger *ledger, const char *server, uint64_t recording);
/** Note `current` for later pushes. */
MUST_CHECK struct error *ledger_save(const struct ledger *ledger);
void ledger_deinit(struct ledger *ledger);
