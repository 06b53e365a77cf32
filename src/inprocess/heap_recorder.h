/* Which recorder a process belongs to: the one that started it, one that attached, or none. */
#pragma once

#include "inprocess/heap_door.h"

#include <stdbool.h>

/** Before sampling begins: tell a recorder that looks whether it can attach. */
void heap_recorder_set_door(enum heap_door_state state, bool has_own_malloc);
/** Sampling begins, in a new program or a forked child. */
void heap_recorder_begin(void);
/** Join a recorder that has knocked. Returns the mean bytes between samples, or 0 for none. */
uint64_t heap_recorder_interval(void);
/** Whether messages are read. It makes no system call, and is true in a child of vfork(). */
bool heap_recorder_listens(void);
