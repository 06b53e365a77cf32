/* Threads for calls that can hang, which nobody waits for. */
#pragma once

#include <stdbool.h>

/** It has a small stack, and frees itself when @p run returns. */
bool thread_start_detached(void *(*run)(void *), void *argument);
