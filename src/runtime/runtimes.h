/* What is known of each language's runtime: how to tell it, and what makes it show its program. */
#pragma once

#include <stdbool.h>

/* Recordings store these values: add at the end. */
enum runtime_id {
    RUNTIME_UNKNOWN,
    RUNTIME_PYTHON,
    RUNTIME_V8,
    RUNTIME_JVM,
    RUNTIME_RUBY,
    RUNTIME_PERL,
    RUNTIME_PHP,
    RUNTIME_LUAJIT,
    RUNTIME_ART,
    RUNTIME_COUNT
};

/** Patterns are globs that begin with a plain character, with spaces between them; or NULL. */
struct runtime {
    const char *name; /* as JSON spells it */
    const char *title;
    const char *libraries; /* file names that prove it */
    const char *programs;  /* names of files and processes, which any program could have */
    const char *symbols;   /* functions that prove it, in a file of any name */
    /* The functions that interpret. NULL where all of the runtime's code works for the script. */
    const char *interpreter_symbols;
    const char *script_symbols; /* generated code that names an interpreted function */

    const char *interpreter_remedy;
    const char *doubt_remedy;   /* for its frames that are unnamed; NULL if there is none */
    const char *inexact_cause;  /* NULL where those were read after their sample */
    const char *inexact_remedy; /* NULL for the same as of doubt */
    const char *names_remedy;   /* for its generated code; NULL if it has no JIT */
    const char *stacks_remedy;  /* for stacks that end there; NULL if there is none */
};

/** That of RUNTIME_UNKNOWN, and of ids from a later Sonde, has the remedies for generated code. */
const struct runtime *runtime_get(enum runtime_id id);
bool runtime_matches(const char *patterns, const char *name);
