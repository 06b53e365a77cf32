/*
 * CPython's frames and code objects, in a 64-bit process with the GIL. The sampler reads them in
 * its signal handler and Sonde from outside, so all of this is async-signal-safe and trusts
 * nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PYTHON_OLDEST_MINOR = 9, PYTHON_NEWEST_MINOR = 14 };
/* From this version on, one call of the eval loop runs many frames, and code holds its bytecode. */
enum { PYTHON_INLINING_MINOR = 11 };
/* In any object, and in a type. */
enum { PYTHON_TYPE_OFFSET = 8, PYTHON_BASIC_SIZE_OFFSET = 32 };

/** Offsets, named as in CPython's headers. Zero is none where that could not be the offset. */
struct python_layout {
    uint8_t minor;
    struct {
        uint8_t frame; /* or the cframe that has it */
        uint8_t cframe_current_frame, cframe_previous;
    } thread;
    struct {
        uint8_t previous, code, instruction, stacktop, is_entry, owner, localsplus;
    } frame;
    struct {
        uint8_t size, firstlineno, filename, name, linetable;
        uint8_t bytecode; /* where that is an object of its own */
        uint8_t nlocalsplus, stacksize, firsttraceable;
    } code;
    uint8_t ascii_size, compact_size;
};

typedef bool python_read(void *context, uint64_t address, void *out, size_t size);

struct python_frame;

struct python_process {
    const struct python_layout *layout;
    uint64_t code_type;
    void *context;
    python_read *read;
    python_read *read_frames; /* and what leads to them, all of which changes at any moment */
    /** Optional: fill in the cookie and size of a frame whose code need not be read again. */
    bool (*recall)(void *context, struct python_frame *frame);
};

struct python_frame {
    uint64_t address, code;
    /* Of an entry frame: a place in the native frame of its eval loop, or 0 before 3.11. */
    uint64_t anchor;
    uint32_t cookie;    /* of its code */
    uint32_t offset;    /* of its instruction, in bytes */
    uint32_t size;      /* on the thread's stack of frames, or 0 if it is elsewhere */
    uint8_t is_entry;   /* native code called it */
    uint8_t is_running; /* it is not waiting for a frame that the same eval loop runs */
};

/** Innermost first. In a sample, descriptions of code follow. */
struct python_chain {
    uint32_t count;
    uint32_t is_whole;
    struct python_frame frames[];
};

/** Its name and file in UTF-8, each with a NUL, and its line table follow. */
struct python_description {
    uint64_t address, bytecode;
    uint32_t size; /* with all that follows, and padding to a multiple of 8 */
    uint32_t cookie, bytecode_size, first_line, line_table_size;
    uint32_t frame_size;   /* on a thread's stack of frames, or 0 before 3.11 */
    uint32_t is_shim;      /* the interpreter's own, which tracebacks leave out */
    uint32_t entry_offset; /* beyond it, only native code can have called a frame; or 0 */
};

/** NULL for a version that is not known. */
const struct python_layout *python_layout_of(unsigned major, unsigned minor);
/** What tells a live code object from others that were at its address, or 0 if there is none. */
uint32_t python_code_cookie(const struct python_process *process, uint64_t code);
/** Fill @p out, which has @p room bytes. False if the code is bad or too large. */
bool python_describe_code(const struct python_process *process, uint64_t code,
                          struct python_description *out, size_t room);
/** The frames of the PyThreadState @p thread, as far as they are sound and fit in @p max_count. */
void python_read_chain(const struct python_process *process, uint64_t thread,
                       struct python_chain *out, size_t max_count);
