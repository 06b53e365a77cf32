/* The heapprofd_config of a Perfetto config's android.heapprofd source. */
#pragma once

#include "config/schema.h"
#include "process/scope.h"

#define HEAP_SOURCE_NAME "android.heapprofd"

struct heap_config {
    uint64_t interval; /* 0 where there is no such source */
    struct scope scope;
};

/** Those that have a meaning here. */
extern const struct field_spec heap_config_fields[];

/** A field of @p settings, which may be NULL, that asks for what a preloaded library cannot do. */
const struct text_field *heap_config_obstacle(const struct text_field *settings);
struct error *heap_config_refusal(const struct text_field *obstacle);
/** The fields must have been checked. */
MUST_CHECK struct error *heap_config_read(const struct text_field *settings,
                                          struct heap_config *out);
