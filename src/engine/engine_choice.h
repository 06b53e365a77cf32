/* The table of engines, and the choice among them. */
#pragma once

#include "engine/engine.h"

/** Open the engine that the settings ask for. It samples once it is started. */
MUST_CHECK struct error *engine_open(const struct engine_context *context, struct engine **out);
/** The sources for settings that have a heap interval, which borrow from them; returns how many. */
size_t engine_split_heap(const struct record_settings *asked, struct record_settings out[2]);
