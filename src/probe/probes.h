/*
 * From --span, `-e uprobe:` and `-e usdt:` to events of the uprobe PMU, or to tracepoints. The
 * breakpoints belong to their descriptors, so none outlives Sonde, however that ends.
 */
#pragma once

#include "perf/event.h"
#include "probe/call_timer.h"
#include "probe/named_probes.h"
#include "probe/probed_files.h"
#include "probe/usdt_arguments.h"

/** Set the first two fields of `files`, and leave the rest zero. It must outlive its events. */
struct probes {
    struct probed_files files;
    VECTOR(const char *) span_names;
    VECTOR(struct timing_probe) timing; /* by the index of its event */
    VECTOR(usdt_arguments) arguments;   /* likewise, for those that have a format */
    struct named_probes *named;         /* or NULL */
    uint32_t pmu_type;
};

/** Append an event for each place of `uprobe:FILE:SYMBOL` or `usdt:[FILE:]PROVIDER:NAME`. */
MUST_CHECK struct error *probes_add_event(struct probes *probes, const char *name,
                                          struct event_list *events);
/** Append the events that time the calls of @p function, which must outlive @p probes. */
MUST_CHECK struct error *probes_add_span(struct probes *probes, const char *function,
                                         struct event_list *events);
/** Give up what this kernel lacks, for the events from @p first on. The error names the privilege.
 */
MUST_CHECK struct error *probes_fit(struct event_list *events, size_t first);
/** Turn the probes among the fitted @p events into tracepoints, which tasks can inherit. */
MUST_CHECK struct error *probes_make_inheritable(struct probes *probes, struct event_list *events);
void probes_deinit(struct probes *probes);
