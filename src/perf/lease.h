/*
 * Bytes on their way to another thread. They can stay where the kernel wrote them, in a ring that
 * keeps their space for as long as it can spare it. After that they move to the heap. The ring's
 * thread never waits for a reader, so one that is reading just then must read again.
 */
#pragma once

#include "base/cursor.h"

#include <pthread.h>

struct lease;
struct shared_copy;

/** The space of one ring. Set `tail`, and leave the rest zero. */
struct lender {
    uint64_t *tail; /* the kernel may overwrite all before this position */

    pthread_mutex_t lock;
    uint64_t read_until;
    struct lease *oldest, *newest;
};

/** A lease of @p bytes, which are in the record at the position that has been read to. */
struct lease *lender_lend(struct lender *lender, struct span bytes);
/** All before @p position has been read, and is given back but for what is lent. */
void lender_advance(struct lender *lender, uint64_t position);
/** Move all that is lent to the heap. Returns whether there was any. */
bool lender_recall(struct lender *lender);

typedef void lease_release(void *context, struct span bytes);

/** For bytes that do not move. @p release is called when the lease is returned. */
struct lease *lease_create(struct span bytes, lease_release *release, void *context);
struct lease *lease_of_copy(struct span bytes);
/**
 * The same, but bytes like the @p last, which starts as NULL, share that copy. A burst of page
 * faults has one stack, and fresh memory for each would hold up the thread that drains the rings.
 */
struct lease *lease_of_shared_copy(struct span bytes, struct shared_copy **last);
/** Let go of the last. It accepts NULL. */
void shared_copy_release(struct shared_copy *copy);
/** Where they are now. */
struct span lease_bytes(const struct lease *lease);
/** After reading @p bytes: whether they may have been overwritten meanwhile. */
bool lease_has_moved(const struct lease *lease, struct span bytes);
/** Any thread. It accepts NULL. */
void lease_return(struct lease *lease);
