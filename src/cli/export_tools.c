#include "cli/export_format.h"
#include "export/tools.h"

EXPORT_FORMAT(pprof, true, pprof_create);
EXPORT_FORMAT(perfetto, true, perfetto_create);
EXPORT_FORMAT(firefox, false, firefox_create);
EXPORT_FORMAT(speedscope, false, speedscope_create);
EXPORT_FORMAT(perf, true, perf_export_create);
