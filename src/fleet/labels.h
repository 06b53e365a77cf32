/* Labels, and how a recording holds those under which it was made. */
#pragma once

#include "profile/profile.h"

#define SERVICE_LABEL "service_name="

typedef VECTOR(const char *) label_list; /* each is KEY=VALUE */

/** Refuse a label that could not be asked for later. */
MUST_CHECK struct error *label_check(const char *text);
/** Make @p labels those of the recording that @p profile is written to. */
void labels_store(struct profile *profile, const label_list *labels);

/** What a recording is pushed under. Zero is empty. */
struct label_set {
    label_list labels; /* sorted, without repeats and without the host */
    const char *host;
    struct strings texts;
};

/** The labels and the host of @p profile, with those of @p given in place of any of their keys. */
MUST_CHECK struct error *label_set_init(struct label_set *set, const struct profile *profile,
                                        const label_list *given);
/** The value of its `service_name`, or "sonde". */
const char *label_set_service(const struct label_set *set);
void label_set_deinit(struct label_set *set);
