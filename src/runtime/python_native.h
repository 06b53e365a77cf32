/* The native frames of CPython itself: its eval loop, what calls that, and perf's trampolines. */
#pragma once

#include "runtime/runtime_reader.h"

enum python_native_kind {
    PYTHON_FOREIGN, /* of another binary */
    PYTHON_WORK,
    PYTHON_NAMELESS,
    PYTHON_PLUMBING, /* it only passes a call on */
    PYTHON_EVAL,
};

/** Set `binary`, and leave the rest zero. */
struct python_native {
    struct binary *binary;
    struct map kinds_by_function;
    struct map trampoline_callers; /* return addresses */
    bool has_found_eval;
};

enum python_native_kind python_native_kind_of(struct python_native *native, const struct walk *walk,
                                              site_id id);
/** The site at the walk's pc if that is in Python's binary, or else 0. */
site_id python_native_site(const struct python_native *native, const struct walk *walk);
/** If the walk stands in a trampoline of -X perf, add that and move on to its caller. */
bool python_native_pass_trampoline(struct python_native *native, struct mixed_walk *mixed);
void python_native_deinit(struct python_native *native);
