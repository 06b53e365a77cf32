#pragma once

#include "cli/reading.h"
#include "export/export.h"

/** Read the inputs, write the HTML report to a temporary file, and show it in the browser. */
MUST_CHECK struct error *browser_show_report(struct reading *reading,
                                             struct export_context *context);
