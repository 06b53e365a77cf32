/*
 * The modules of this process, and what has been reached in each. The caller lets one thread at a
 * time into all but sonde_modules_mark().
 */
#pragma once

#include "sonde/reach.h"

#include <stdbool.h>

/**
 * Count a sample at @p pc. False if no known module holds it: it then waits for the next refresh.
 * Async-signal-safe and lock-free.
 */
bool sonde_modules_mark(uintptr_t pc);
/** Catch up with the loader, and place the samples that wait. True if a module was new. */
bool sonde_modules_refresh(void);
/** The samples so far. */
size_t sonde_modules_samples(void);
/** NULL without memory. */
struct sonde_reach_snapshot *sonde_modules_snapshot(void);
/** In a forked child: forget what the parent reached. */
void sonde_modules_clear(void);
