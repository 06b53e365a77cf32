/* The source files of an annotated function. */
#pragma once

#include "report/annotation.h"
#include "report/sources.h"

/** For `built_wall_ns` of struct sources. @p binary is NULL for a runtime's code. */
uint64_t annotation_built_wall_ns(const struct profile *profile, struct binary *binary);
/** Seek them all. Of @p sources, only the directories are set before. */
void annotation_find_sources(const struct annotation *annotation, const struct profile *profile,
                             struct sources *sources);
