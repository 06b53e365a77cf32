/* The options that say what to watch, for every command that opens events. */
#pragma once

#include "cli/options.h"
#include "os/targets.h"

option_parser option_processes; /* struct targets: pids and names */
option_parser option_cpus;      /* struct cpus, added to */

/* clang-format off */
/** Rows for a table whose settings hold a struct targets at @p at. --pid belongs to the scope. */
#define TARGET_OPTIONS(at)                                                                         \
    {"process", 'p', "PID,...", option_processes, (at),                                            \
     "running processes, by pid or name, with all their threads", .section = SECTION_TARGETS},     \
    {"descendants", 0, NULL, option_flag, (at) + offsetof(struct targets, with_descendants),       \
     "with -p: also their children that run already"},                                             \
    {"follow-app", 0, "PACKAGE", option_text, (at) + offsetof(struct targets, app)},               \
    {"tid", 't', "TID,...", option_id_list, (at) + offsetof(struct targets, tids),                 \
     "running threads"},                                                                           \
    {"all-cpus", 'a', NULL, option_flag, (at) + offsetof(struct targets, all),                     \
     "everything that runs"},                                                                      \
    {"cgroup", 'G', "PATH", option_text_once, (at) + offsetof(struct targets, cgroup),             \
     "what runs in a cgroup or below it"},                                                         \
    {"cpu", 'C', "CPUS", option_cpus, (at) + offsetof(struct targets, cpus),                       \
     "only these CPUs, as in 0,2-3; alone it implies -a"},                                         \
    {"no-inherit", 'i', NULL, option_flag, (at) + offsetof(struct targets, no_inherit),            \
     "leave out new threads and child processes"}
/* clang-format on */

/** For a group whose settings are a struct targets, which targets_deinit() frees. */
extern const struct option_spec target_options[];

/** Refuse targets that contradict each other. Whether they exist shows when events are opened. */
MUST_CHECK struct error *targets_check(const struct targets *targets);
