/*
 * Turns context switches into samples of blocked time. A thread's stack is kept from when it
 * blocks, and passed on when it runs again, with the time between as the period. Where the kernel
 * gave no stack, one is read from the thread while it sleeps. None of this waits for a thread.
 */
#pragma once

#include "engine/queue.h"
#include "profile/profile.h"

struct off_cpu_settings {
    struct queue *queue;
    event_id event;
    int clock;
    size_t stack_bytes; /* 0 if no stacks are wanted */
};

struct off_cpu;

struct off_cpu *off_cpu_create(const struct off_cpu_settings *settings);
void off_cpu_destroy(struct off_cpu *off_cpu);

/** A thread whose switches are reported from @p time_ns on, and which may be blocked already. */
void off_cpu_presume(struct off_cpu *off_cpu, int32_t pid, int32_t tid, uint64_t time_ns);
/** Take a sample of a thread that leaves its CPU, a switch, a fork or an exit, in time order. */
void off_cpu_take(struct off_cpu *off_cpu, const struct record *record);
/** Switches after @p time_ns may be lost. Their time is dropped, never guessed. */
void off_cpu_distrust(struct off_cpu *off_cpu, uint64_t time_ns);
/** Ask for the stacks of some blocked threads that lack one. True if more are waiting. */
bool off_cpu_request_stacks(struct off_cpu *off_cpu);
/** Take the stacks that have been read since. True if more can be expected. */
bool off_cpu_collect_stacks(struct off_cpu *off_cpu);
/** Pass on the time of threads that are still blocked. No record before @p time_ns is to come. */
void off_cpu_flush(struct off_cpu *off_cpu, uint64_t time_ns, bool is_last);
