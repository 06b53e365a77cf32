/* What a server has already accepted of one recording, for servers that cannot tell for themselves.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"

/** Set `fd` to -1 first. While it is open, other pushes of the recording to that server wait. */
struct ledger {
    int fd;
    struct map pieces;
};

MUST_CHECK struct error *ledger_init(struct ledger *ledger, const char *server, uint64_t recording);
MUST_CHECK struct error *ledger_add(struct ledger *ledger, uint64_t piece);
void ledger_deinit(struct ledger *ledger);

static inline bool ledger_has(const struct ledger *ledger, uint64_t piece)
{
    return map_get(&ledger->pieces, piece);
}
