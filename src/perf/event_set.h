/*
 * Events opened on targets: one descriptor for each event, thread and CPU that needs one. The owner
 * polls event_set_fd(), and calls event_set_refresh() when it is readable.
 */
#pragma once

#include "perf/event_fds.h"

/**
 * Open and start. Events on the command start when it calls exec. With other targets the command is
 * ignored. No target is stopped or signalled.
 */
MUST_CHECK struct error *event_set_create(const struct event_set_settings *settings,
                                          struct event_set **out);
void event_set_enable(struct event_set *set);
/** Start one event of the list, which is no follower, ahead of the rest. */
void event_set_enable_early(struct event_set *set, uint32_t event);
/** Readable when a refresh is due. */
int event_set_fd(const struct event_set *set);
/** Follow CPUs that came or left, and an app's processes. An error leaves out only that one. */
MUST_CHECK struct error *event_set_refresh(struct event_set *set);
/**
 * Whether all processes and threads that were named have ended, or the cgroup is removed. Ask after
 * each refresh. Never true of a command or of CPUs.
 */
bool event_set_has_ended(struct event_set *set);
/** Stop or start one event of the list, as far as a pause allows. The end of that starts it too. */
void event_set_switch(struct event_set *set, uint32_t event, bool is_on);
/** Close one event of the list, which is no leader. A CPU that comes later has it again. */
void event_set_close(struct event_set *set, uint32_t event);
/** Stop or start again the events that are pausable. Any thread. */
void event_set_pause(struct event_set *set, bool is_paused);
/** Stop counting, which ends any gap. The descriptors can still be read. */
void event_set_disable(struct event_set *set);
void event_set_destroy(struct event_set *set);
DEFINE_OWNED(event_set)
