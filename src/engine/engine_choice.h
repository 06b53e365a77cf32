/* The table of engines, and the choice among them. */
#pragma once

#include "engine/engine.h"

/** Open the engine that the settings ask for. It samples once it is started. */
MUST_CHECK struct error *engine_open(const struct engine_context *context, struct engine **out);
