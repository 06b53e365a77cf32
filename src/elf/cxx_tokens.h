/* The small parts of a mangled C++ name. A length is that of the part at @p at, or 0 for none. */
#pragma once

#include <stddef.h>

#define CXX_DIGITS "0123456789"

/* libiberty's own limit. */
enum { CXX_MAX_LENGTH = 1024 };

/** Enough to step over identifiers, in which any letters can occur. A slip fails the parse. */
size_t cxx_token_length(const char *at);
/** A parameter of an outer template, TL0__ or TL0_1_. Only constraints have them. */
size_t cxx_outer_parameter_length(const char *at);
/** A parameter of an outer function or of a requires-expression, fL0p_ or fL0pK1_. */
size_t cxx_outer_argument_length(const char *at);
/** "template <class...> class", as the declaration of a parameter. */
size_t cxx_template_declaration_length(const char *at);
/** A concept's name that adds nothing to refer back to, and so can be left out. Else 0. */
size_t cxx_plain_concept_length(const char *at);

/** Take ABI tags off constructor templates, whose first parameter libiberty takes for a result. */
void cxx_untag_constructors(char *mangled);
