/* The formats of other people's tools. The context must outlive the exporter. */
#pragma once

#include "export/export.h"

struct exporter *pprof_create(const struct export_context *context);
struct exporter *otlp_create(const struct export_context *context);
struct exporter *perfetto_create(const struct export_context *context);
struct exporter *firefox_create(const struct export_context *context);
struct exporter *speedscope_create(const struct export_context *context);
struct exporter *perf_export_create(const struct export_context *context);
struct exporter *llvm_sample_create(const struct export_context *context);
struct exporter *bolt_create(const struct export_context *context);

/* Folded stacks have counts. A format without them repeats their samples, up to so many. */
enum { EXPORT_MAX_REPEATS = 10000000 };

static inline struct error *export_check_repeats(uint64_t repeats)
{
    return repeats <= EXPORT_MAX_REPEATS
               ? NULL
               : error_new("this format stores each sample, and the counts add up to more than its "
                           "limit of %d; pprof, firefox and speedscope keep counts",
                           EXPORT_MAX_REPEATS);
}

/** The period of repetition @p index of @p count, such that all add up to @p period. */
static inline uint64_t export_share_of_period(uint64_t period, uint64_t count, uint64_t index)
{
    return period / count + (index < period % count);
}

/** Whether @p loss counts towards profile_lost_samples(). */
static inline bool export_is_lost_sample(const struct loss *loss)
{
    return loss->cause == LOSS_RING || loss->cause == LOSS_QUEUE || loss->cause == LOSS_HARDWARE;
}
