/* The performance monitoring units that sysfs describes: their types, CPUs, terms and aliases. */
#pragma once

#include "perf/event.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

struct pmu {
    char *name, *path;
    uint32_t type;
    struct cpus *cpus;  /* NULL for all */
    bool is_core;       /* it counts what a CPU executes */
    bool is_whole_cpus; /* it counts for a socket or a device, and so never for a process */
};

/** Sorted by name. Zero is an empty list. */
struct pmus {
    struct pmu *items;
    size_t count, capacity;
    bool is_hybrid; /* there are several core PMUs, each with CPUs of its own */
};

/** A directory that cannot be read has no PMUs. */
void pmus_init(struct pmus *pmus, const char *directory);
void pmus_deinit(struct pmus *pmus);

/** Whether @p name means it: `uncore_imc` means `uncore_imc_0` too, and `cpu` any core PMU. */
bool pmu_is_called(const struct pmu *pmu, const char *name);
bool pmu_has_alias(const struct pmu *pmu, const char *name);
/** Pass on the name of each alias, in order. */
void pmu_each_alias(const struct pmu *pmu,
                    void (*each)(void *context, const struct pmu *pmu, const char *alias),
                    void *context);

/** Make @p event count on the CPUs of @p pmu alone, and by that PMU if it is a core's event. */
void pmu_bind(const struct pmu *pmu, struct event_spec *event);
/**
 * Apply what stands between the slashes of `pmu/event=0x3c,inv/`: terms of the PMU's format,
 * aliases, and the terms that every event takes. @p pmu is NULL where only those last are allowed.
 */
MUST_CHECK struct error *pmu_apply_terms(const struct pmu *pmu, const char *terms,
                                         struct event_spec *event);
