#pragma once

/** The readable form of a C++ or Rust name, which the caller frees; NULL for any other name. */
char *demangle(const char *name);
