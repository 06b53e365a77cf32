/* The mapping.txt of R8 or ProGuard, which undoes their renaming of classes and methods. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/** Zero is empty. */
struct r8_mapping {
    struct strings strings;
    struct map classes; /* from the new name to the original one */
    struct map methods; /* from the new names of a class and its method, to the last original */
    VECTOR(struct original_method) originals;
};

MUST_CHECK struct error *r8_mapping_read(struct r8_mapping *mapping, const char *path);
/**
 * What `CLASS.METHOD` was called, or NULL if its class is not listed. Methods that were given one
 * name cannot be told apart, so all are named, with `|` between them. The caller frees it.
 */
char *r8_mapping_original(struct r8_mapping *mapping, const char *symbol);
void r8_mapping_deinit(struct r8_mapping *mapping);
