/* The records that the kernel would have given for the mappings that /proc shows. */
#pragma once

#include "perf/record.h"

/** Pass on a RECORD_MAP for each executable mapping of the process of thread @p tid. */
void proc_read_maps(int32_t pid, int32_t tid, void (*each)(void *context, const struct record *map),
                    void *context);
/** The same from what proc_read_maps_text() gave. It cuts up @p text. */
void proc_parse_maps(char *text, int32_t pid, int32_t tid,
                     void (*each)(void *context, const struct record *map), void *context);
/** The same, with those that are not executable. Their paths point into @p text. */
void proc_parse_all_maps(char *text, int32_t pid, int32_t tid,
                         void (*each)(void *context, const struct record *map), void *context);
