/* From what a function cost in each run to how much it grew, by every reading that fits. */
#pragma once

#include "report/diff_reference.h"
#include "report/diff_result.h"

struct weigher {
    struct noise_model model;
    struct references references;
    struct change_estimate whole; /* as measured */
    double risk;                  /* of any false verdict in a family of tests */
};

/**
 * @p diff has its settings, scale and sides. The weigher borrows @p whole, and sets `in_reference`
 * there and in @p selves. Other observations need it from `references.members`.
 */
void weigher_init(struct weigher *weigher, const struct diff *diff, struct observation *whole,
                  struct observation *selves, size_t function_count);
void weigher_deinit(struct weigher *weigher);

/** The risk for a share of 1, among @p count tests. */
double weigher_risk_rate(const struct weigher *weigher, const struct observation *family,
                         size_t count);
struct growth weigher_growth(const struct weigher *weigher, const struct observation *part,
                             double risk);
/** Set the noise, the reference and the whole of @p diff. */
void weigher_summarise(const struct weigher *weigher, const struct observation *selves,
                       size_t function_count, struct diff *diff);
