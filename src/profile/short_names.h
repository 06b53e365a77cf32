/* Names of C++ and Rust, as short as they can be while they stay apart. Others stay as they are. */
#pragma once

#include "base/strings.h"
#include "base/vector.h"

/** Each tells more names apart than the one before. */
enum name_form {
    NAME_BARE,            /* without return type, template arguments and parameters */
    NAME_WITH_PARAMETERS, /* whose own template arguments are left out */
    NAME_DISTINCT,        /* whole or, if that is long, bare with a hash, as in "sort#1f03a2" */
    NAME_FORM_COUNT
};

/** A new string. A qualifier at the end, as in "helper() (a.cc)", is kept. */
char *name_in_form(const char *name, enum name_form form);

/**
 * Rust's "<Type as Trait>::method" as its source has it: "Type::method" or, for a type of no crate,
 * "Trait::method". A new string, or NULL for any other name.
 */
char *name_as_rust_path(const char *name);

/** Zero is empty. */
struct short_names {
    struct strings texts;
    VECTOR(struct short_name_text) by_text;
};

/** Add all names that are shown together, before any is asked for. */
void short_names_add(struct short_names *names, const char *name);
/** Its first form that no other name has. Valid for as long as @p names and @p name. */
const char *short_names_get(struct short_names *names, const char *name);
void short_names_deinit(struct short_names *names);
