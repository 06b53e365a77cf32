/* Waits and their sites, for people and as JSON. */
#pragma once

#include "base/json.h"
#include "report/flat.h"
#include "report/script.h"
#include "report/wait_log.h"

/** The table of `report` for blocked time. Of @p settings only the limits apply. */
void wait_print_sites(const struct tally *tally, const struct measure *measure, struct names *names,
                      const struct flat_settings *settings);
/** The same as a list. */
json_t *wait_sites_json(const struct tally *tally, const struct measure *measure,
                        struct names *names, const struct flat_settings *settings);

void wait_print(const struct wait_log *log, struct names *names, const struct logged_wait *wait);
/** An object, with the frames of @p script. */
void wait_print_json(const struct wait_log *log, struct script *script,
                     const struct logged_wait *wait);
