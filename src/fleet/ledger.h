/* How much of a recording a server has accepted, for servers that cannot tell for themselves. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/** A file that grows goes in instalments. Each is a range of its sample records, sent in pieces. */
struct instalment {
    uint64_t first, end; /* equal if all before them are sent, and no more are begun */
    uint32_t accepted_pieces;
    uint32_t has_lines; /* as in struct batch */
};

/** Set `fd` to -1 first. While it is open, other pushes of the recording to that server wait. */
struct ledger {
    int fd;
    const char *series;
    struct instalment current;   /* of that series */
    bool is_new;                 /* nothing was accepted into it before */
    VECTOR(char *) other_series; /* if so: those that hold some of it; "" for an unnamed one */
    uint64_t offset;             /* of the series' entry in the file */
};

/** @p series must outlive the ledger. */
MUST_CHECK struct error *ledger_init(struct ledger *ledger, const char *server, uint64_t recording,
                                     const char *series);
/** Note `current` for later pushes. */
MUST_CHECK struct error *ledger_save(const struct ledger *ledger);
void ledger_deinit(struct ledger *ledger);
