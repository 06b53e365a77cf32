/* The samples of one function, laid over its instructions and its source lines. */
#pragma once

#include "profile/names.h"
#include "report/objdump.h"
#include "report/tally.h"

struct cost {
    struct weight self;
    struct weight below; /* in what it calls, the kernel included */
};

static inline struct weight cost_total(struct cost cost)
{
    weight_add(&cost.self, cost.below);
    return cost.self;
}

struct function_key {
    uint64_t module;
    uint64_t start;   /* an ELF address, or 0 if it is unknown */
    uint64_t routine; /* of code that a runtime makes or runs, where a start is no identity */
};

struct hot_function {
    struct function_key key;
    routine_id routine;
    bool only_inlines_it; /* the name that was asked for is code inlined into it */
    struct cost cost;
};

typedef VECTOR(struct hot_function) hot_functions;

struct annotated_instruction {
    uint64_t address;
    char *text;
    struct location location;  /* that gets its cost */
    struct location innermost; /* the same, or code that is inlined there */
    routine_id callee;         /* of that inlined call, or 0 */
    struct cost cost;
};

struct annotated_line {
    string_id file;
    uint32_t line;
    struct cost cost;
};

struct annotation {
    VECTOR(struct annotated_instruction) instructions; /* by address; a runtime may keep none */
    VECTOR(struct annotated_line) lines;               /* those with samples, heaviest first */
    struct binary *binary;                             /* NULL for a runtime's code */
    struct debug_info *dwarf;                          /* or NULL */
};

struct annotator {
    const struct tally *tally;
    const struct measure *measure;
    struct names *names;
    struct objdump_settings objdump;
    const char *pattern; /* of the functions that are asked for; NULL for all */
    bool looks_inside; /* inlined code keeps its cost, which else goes to the line that calls it */
};

/** The functions with samples that match the pattern. Heaviest first. */
hot_functions annotator_find(const struct annotator *annotator);
/** It fails rather than disassemble another build than the one that was sampled. */
MUST_CHECK struct error *annotation_init(struct annotation *annotation,
                                         const struct annotator *annotator,
                                         struct function_key key);
void annotation_deinit(struct annotation *annotation);
