/*
 * Makes managed frames of the Java and Kotlin in the stacks that simpleperf unwound, and marks the
 * frames by which ART runs them.
 */
#pragma once

#include "profile/profile.h"
#include "runtime/art_stack.h"

/** Set the first field, and leave the rest zero. */
struct art_frames {
    struct profile *profile;

    VECTOR(uint8_t) code_by_path; /* enum art_code; 0 until known */
    struct map homes;             /* from a method's name to the module of its dex file */
    VECTOR(stack_id) by_stack;    /* 0 until known */
    VECTOR(struct art_frame) frames;
};

/** Say what a file holds, where its name might not tell. */
void art_frames_declare(struct art_frames *art, const char *path, enum art_code code);
/** A method of a dex file: its compiled code then has the same module. Others are passed over. */
void art_frames_add_method(struct art_frames *art, const char *path, const char *symbol);
/** The stack to give readers for @p stack, which is added to the profile. */
stack_id art_frames_shape(struct art_frames *art, stack_id stack);
void art_frames_deinit(struct art_frames *art);
