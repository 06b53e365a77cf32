/* From a config to the settings of a session's sources, on this machine. */
#pragma once

#include "config/trace_config.h"
#include "engine/settings.h"

/** Zero is empty. */
struct config_plan {
    struct trace_config config; /* its notices grow with the plan */
    VECTOR(struct record_settings) sources;
};

/**
 * Plan the parsed `config`. Of @p given, which must outlive the plan, the command, the targets, the
 * duration and the chosen shard count. With neither a command nor a target, all is watched.
 */
MUST_CHECK struct error *config_plan_make(struct config_plan *plan,
                                          const struct record_settings *given);
/** Put the duration and the shard of @p given in the config. config_plan_make() does so too. */
MUST_CHECK struct error *config_plan_override(struct config_plan *plan,
                                              const struct record_settings *given);
void config_plan_deinit(struct config_plan *plan);
