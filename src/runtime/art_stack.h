/* How a stack of ART's is shown, whether Sonde or simpleperf unwound it. */
#pragma once

#include "base/cursor.h"

/** For a compiled method whose dex file is unknown. */
#define ART_JIT_MODULE "[JIT cache]"

enum art_code { ART_NATIVE = 1, ART_INTERPRETED, ART_JIT, ART_AHEAD_OF_TIME, ART_ITSELF };

struct art_frame {
    uint32_t id; /* the same for frames of one method */
    enum art_code code;
    bool is_jni_trampoline, is_hidden;
};

/** The part of a symbol of ART's compilers that a Java stack trace has. */
struct span art_method_name(const char *symbol);
/** Whether ART calls native methods through the function @p symbol. */
bool art_is_jni_trampoline(const char *symbol);
/** Set `is_hidden` in the frames by which ART runs methods. The leaf is first. */
void art_stack_hide(struct art_frame *frames, size_t count);
