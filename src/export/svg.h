/* Flame graphs for a bug report. */
#pragma once

#include "export/export.h"
#include "report/diff.h"

/** The context must outlive the exporter. */
struct exporter *svg_create(const struct export_context *context);
/** The differential flame graph: red has grown, blue has shrunk, and grey is within noise. */
void svg_write_diff(const struct diff *diff, const char *title, FILE *out);
