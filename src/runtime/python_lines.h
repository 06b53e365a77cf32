/* The three formats in which CPython has mapped bytecode to lines. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

struct python_line {
    uint32_t offset; /* in bytes, from which it holds */
    uint32_t line;   /* 0 for code that no line asked for */
};

typedef VECTOR(struct python_line) python_lines;

/** Add the rows of the co_lnotab or co_linetable @p table of Python 3.@p minor to @p out. */
void python_lines_decode(unsigned minor, struct span table, uint32_t first_line, python_lines *out);
/** The line of the instruction at @p offset, or 0. */
uint32_t python_lines_find(const python_lines *lines, uint32_t offset);
