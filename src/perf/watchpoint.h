/*
 * A hardware watchpoint on a word of another thread's stack, with a copy of the stack from there up
 * that was read after it was armed. It traps once at most. A thread of its own does all that can
 * block, so none of these functions waits for the other process.
 */
#pragma once

#include "base/cursor.h"

struct watchpoint_settings {
    int32_t pid, tid;
    uint64_t address;
    int clock;
};

enum watchpoint_state {
    WATCHPOINT_ARMING,
    WATCHPOINT_UNWRITTEN, /* from before the copy was read until the time that was asked about */
    WATCHPOINT_ENDED,     /* written, given up, or never armed */
};

struct watchpoint;

/** It has one reference. */
struct watchpoint *watchpoint_create(const struct watchpoint_settings *settings);
/** Give the debug register back. The copy lasts as long as any reference. It accepts NULL. */
void watchpoint_cancel(struct watchpoint *watchpoint);
struct watchpoint *watchpoint_retain(struct watchpoint *watchpoint);
/** It accepts NULL. */
void watchpoint_release(struct watchpoint *watchpoint);

/** @p time_ns is that of a sample of the watched thread. */
enum watchpoint_state watchpoint_state_at(struct watchpoint *watchpoint, uint64_t time_ns);
/** Whether it is past the part that can hang. */
bool watchpoint_has_started(struct watchpoint *watchpoint);

/* For any thread, once it has been found unwritten. */
uint64_t watchpoint_address(const struct watchpoint *watchpoint);
struct span watchpoint_stack(const struct watchpoint *watchpoint);
