/* The source files of an annotated function. */
#pragma once

#include "report/annotation.h"
#include "report/sources.h"

/** Seek them all. Of @p sources, only the directories are set before. */
void annotation_find_sources(const struct annotation *annotation, const struct profile *profile,
                             struct sources *sources);
