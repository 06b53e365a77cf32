#pragma once

/**
 * The readable form of a name of C++, Rust, D, Ada or a Fortran module, which the caller frees;
 * NULL for any other name.
 */
char *demangle(const char *name);
