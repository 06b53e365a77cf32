/*
 * Which programs get the sampler for Python's sake: Python itself, and the shells and wrappers
 * through which it is started. Sonde asks for its command, and the sampler at each exec, where only
 * the stack may be used.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum python_program {
    PYTHON_PROGRAM_FOREIGN, /* of another C library or word size, whose loader would fail on ours */
    PYTHON_PROGRAM_OTHER,   /* or one into which a library cannot be preloaded without harm */
    PYTHON_PROGRAM_LAUNCHER,
    PYTHON_PROGRAM_PYTHON,
};

/** Of the file @p path. A script counts as its interpreter. */
enum python_program python_program_at(const char *path);
/** The same for a command, as execvp() would find it. */
enum python_program python_program_named(const char *name);
