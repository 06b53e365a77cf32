/* The interactive report: one HTML file that needs nothing else. */
#pragma once

#include "export/export.h"

/** The context must outlive the exporter. */
struct exporter *html_create(const struct export_context *context);
