/*
 * The modules of this process, and what has been reached in each. The caller lets one thread at a
 * time into these functions, except where noted.
 */
#pragma once

#include "sonde/reach.h"

#include <stdbool.h>

/**
 * Count a sample at @p pc. False if no known module holds it: it then waits for the next refresh.
 * Async-signal-safe and lock-free.
 */
bool sonde_modules_set_reached(uintptr_t pc);
/** Catch up with the loader, and place the samples that wait. True if a module was new. */
bool sonde_modules_refresh(void);
/** The samples so far. */
size_t sonde_modules_samples(void);
/** NULL without memory. */
struct sonde_reach_snapshot *sonde_modules_snapshot(void);
/**
 * In a forked child: forget what the parent reached. The loader's lock may have been inherited from
 * a thread that is gone, so refreshing does nothing until sonde_modules_await_loader() returns.
 */
void sonde_modules_after_fork(void);
/** It may never return. Any thread may call it at any time. */
void sonde_modules_await_loader(void);
bool sonde_modules_loader_is_usable(void);
