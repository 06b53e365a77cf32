/* Where names are sought, and how much of them is wanted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct name_settings {
    const char *symfs, *kallsyms, *vmlinux; /* each may be NULL */
    const char *mapping_path;               /* or NULL */
    struct r8_mapping *mapping;             /* what was read from there, for the frames of */
    uint32_t mapped_runtime;                /* this enum runtime_id */
    bool no_inline, no_demangle;
    bool is_for_people; /* so labels of C++ and Rust are short, unless `full_names` */
    bool full_names;
    bool no_lines;    /* files and lines are not wanted, which saves reading their tables */
    bool no_download; /* ask no debuginfod server, as while recording */
    /* Labels are kept beyond the profile, so they tell all namesakes in a binary apart. */
    bool has_fixed_labels;
    uint64_t jobs;        /* threads that unwind stack copies; 0 for as many as the load needs */
    bool compares_builds; /* so a label must not depend on a line, which an edit moves */
};
