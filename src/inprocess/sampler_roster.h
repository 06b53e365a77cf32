/*
 * The threads that take the signals of Sonde's own event, and so need no timer. Its eBPF program
 * finds this list in the process, at a fixed distance from the handler of the sampling signal.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SAMPLER_ROSTER_SYMBOL "sonde_sampler_roster"
#define SAMPLER_HANDLER_SYMBOL "sonde_sampler_handler"

/* A thread's entry is at its id modulo this, and holds the recording's key xor that id. */
enum { SAMPLER_ROSTER_ENTRIES = 4096 };

/** Add the calling thread. NULL if another has its entry. */
atomic_uint *sampler_roster_join(uint32_t key);
void sampler_roster_leave(atomic_uint *entry);
/** In a forked child. */
void sampler_roster_clear(void);
