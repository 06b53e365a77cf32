/*
 * Reads the stacks of blocked threads, on threads of its own. A read can hang for ever, so the
 * caller never waits for one, and the others go on beside it. One thread calls these at a time.
 */
#pragma once

#include "base/buffer.h"

struct stack_read {
    int32_t pid, tid;
    uint64_t start_ns, end_ns; /* it shows a wait only if the thread was blocked all this time */
    uint64_t pc, sp;
    struct buffer stack; /* empty if the thread was running, or may not be traced */
};

struct stack_reader;

struct stack_reader *stack_reader_create(int clock, size_t stack_bytes);
/** Reads that hang are left behind, and free what they use if they ever return. */
void stack_reader_destroy(struct stack_reader *reader);

void stack_reader_request(struct stack_reader *reader, int32_t pid, int32_t tid);
/** See that a thread works on the requests. Call it regularly, in case that one hangs. */
void stack_reader_dispatch(struct stack_reader *reader);
/** Pass on the reads that have ended. True if more are to come that are not taken to hang. */
bool stack_reader_collect(struct stack_reader *reader,
                          void (*each)(void *context, const struct stack_read *read),
                          void *context);
