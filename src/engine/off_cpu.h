/*
 * Turns context switches into samples of time off the CPU. The switches give each thread's exact
 * time, and the waits that have a stack stand for those that have none. None of this waits for a
 * thread. Records must come in time order.
 */
#pragma once

#include "base/clock.h"
#include "engine/bpf_waits.h"
#include "engine/queue.h"
#include "engine/stack_probes.h"
#include "profile/profile.h"

#define DEFAULT_LONG_WAIT_NS (10 * NS_PER_MS)

/** Which waits the kernel gives a stack for. */
enum wait_choice {
    CHOICE_NONE,
    CHOICE_EARLY, /* some or all, before their length is known */
    CHOICE_LATE,  /* all long ones, and short ones that say for how much they stand */
};

struct off_cpu_settings {
    struct queue *queue;
    event_id blocked_event, preempted_event;
    int clock;
    size_t stack_bytes; /* 0 if no stacks are wanted */
    uint64_t long_ns;   /* such a wait stands for itself alone */
    enum wait_choice choice;
    const struct bpf_waits *bpf;        /* or NULL */
    event_id clock_event;               /* whose samples stand for running time, or 0 */
    uint64_t clock_period_ns;           /* the longest that they usually have */
    const _Atomic uint64_t *resumed_ns; /* when the last pause of that event ended */
};

struct off_cpu;

struct off_cpu *off_cpu_create(const struct off_cpu_settings *settings);
void off_cpu_destroy(struct off_cpu *off_cpu);
struct stack_probes *off_cpu_probes(struct off_cpu *off_cpu);

/** A thread whose switches are reported from @p time_ns on, and which may be blocked already. */
void off_cpu_presume(struct off_cpu *off_cpu, int32_t pid, int32_t tid, uint64_t time_ns);
/**
 * Take a sample of a thread that leaves its CPU, a switch, a fork, an exec or an exit. A pid of 0
 * is the one that the thread had before.
 */
void off_cpu_take(struct off_cpu *off_cpu, const struct record *record);
/** Take the sample of a thread that wakes @p tid. */
void off_cpu_take_waker(struct off_cpu *off_cpu, const struct record *sample, int32_t tid);
void off_cpu_take_end(struct off_cpu *off_cpu, const struct wait_message *message);
void off_cpu_take_debts(struct off_cpu *off_cpu, const struct wait_debts *debts, uint64_t time_ns);
/** Take the sample of a thread that is back on a CPU, which such a message has announced. */
void off_cpu_take_last_stack(struct off_cpu *off_cpu, const struct record *sample);
/** Without eBPF: @p sample is of a wakeup of @p tid, by its own thread if @p is_by_task. */
void off_cpu_take_waking(struct off_cpu *off_cpu, const struct record *sample, int32_t tid,
                         bool is_by_task);
/**
 * The period for a @p sample of a clock, which keeps the thread's total near the time for which it
 * has run. It is @p usual_ns while that leaves an error of @p slack_ns at most.
 */
uint64_t off_cpu_weigh_clock(struct off_cpu *off_cpu, const struct record *sample,
                             uint64_t usual_ns, uint64_t slack_ns);
/** Switches after @p time_ns may be lost. Their time is dropped, never guessed. */
void off_cpu_distrust(struct off_cpu *off_cpu, uint64_t time_ns);
/** Pass on the waits that go on and have a stack, up to the time of the last flush. */
void off_cpu_slice(struct off_cpu *off_cpu);
/** Pass on the time of threads that still wait. No record before @p time_ns is to come. */
void off_cpu_flush(struct off_cpu *off_cpu, uint64_t time_ns, bool is_last);
