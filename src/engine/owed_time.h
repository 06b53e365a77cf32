/*
 * A thread's time in waits that got no stack. A later wait that has one stands for those of about
 * its own length, whose chance of getting one was about the same. So the shares are fair however
 * that chance depends on the length, and the thread's total is exact.
 */
#pragma once

#include "base/vector.h"

struct owed_class {
    uint64_t ns;
    uint64_t since_ns;   /* when it was last claimed, or began to be owed */
    uint64_t claimed_ns; /* or 0 */
};

/** Zero is empty. */
typedef VECTOR(struct owed_class) owed_time;

/** A @p length_ns of 0 keeps all in one class. */
void owed_time_add(owed_time *owed, uint64_t length_ns, uint64_t ns, uint64_t now);
/** Take a @p share, from 0 to 1, of what is owed in the class of @p length_ns. */
uint64_t owed_time_claim(owed_time *owed, uint64_t length_ns, double share, uint64_t now);
/** Whether a wait of about @p length_ns has had a stack after @p time_ns. */
bool owed_time_was_claimed(owed_time *owed, uint64_t length_ns, uint64_t time_ns);
/** Take all that nothing has claimed since @p time_ns. */
uint64_t owed_time_take_older(owed_time *owed, uint64_t time_ns);
