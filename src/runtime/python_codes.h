/* The code objects of one Python process, by their address and by that of their bytecode. */
#pragma once

#include "base/hash.h"
#include "inprocess/python_objects.h"
#include "runtime/python_lines.h"
#include "runtime/runtime_reader.h"

struct python_code {
    uint64_t address, bytecode;
    uint32_t bytecode_size, frame_size, cookie;
    uint32_t entry_offset;        /* as in its description */
    managed_function_id function; /* 0 for the interpreter's own, which is not shown */
    uint64_t first_ns, last_ns;   /* when it was seen to be alive */
    bool has_displaced, is_dead;  /* other code was seen in its place before; it has been freed */
    python_lines lines;
};

/** Whether @p pointer is to an instruction of @p code, or just past the last. */
static inline bool python_code_holds(const struct python_code *code, uint64_t pointer)
{
    return pointer % 2 == 0 && pointer - code->bytecode <= code->bytecode_size;
}

struct python_bytecode {
    uint64_t start, code;
};

static inline uint64_t python_key(uint64_t address, uint32_t cookie)
{
    return hash_mix(address) ^ cookie;
}

/** It must not move. Codes stay where they are until python_codes_trim(). */
struct python_codes {
    struct python_process python;
    struct process_memory *memory;
    struct managed_functions *functions;
    uint64_t frames_ns;    /* pages with frames that were read before then are read again */
    struct map misses;     /* when a search from each stretch of memory last found nothing */
    struct map by_cookie;  /* all, by that and their address */
    struct map by_address; /* the latest that was seen at each */
    VECTOR(struct python_bytecode) by_bytecode;
};

void python_codes_init(struct python_codes *codes, const struct runtime_process *process,
                       const struct python_layout *layout, uint64_t code_type);
void python_codes_deinit(struct python_codes *codes);
/** Between samples: forget all if there are too many. */
void python_codes_trim(struct python_codes *codes);

/** Add the struct python_description that the process sent with a sample. */
void python_codes_add_described(struct python_codes *codes, struct span descriptions);
/** The code of @p frame, or NULL if another has taken its place before it could be read. */
const struct python_code *python_codes_of_frame(struct python_codes *codes,
                                                const struct python_frame *frame);
/** The process sent @p frame with the sample. */
void python_codes_note_running(struct python_codes *codes, const struct python_frame *frame);
/** Make known the code object, if any, that is at @p address. */
bool python_codes_learn(struct python_codes *codes, uint64_t address);
/** The known code that was at @p address at the time of the sample, or NULL. */
const struct python_code *python_codes_at(struct python_codes *codes, uint64_t address);
/** The same by a @p pointer into its bytecode. Before 3.11 that is shared, and tells nothing. */
const struct python_code *python_codes_holding(struct python_codes *codes, uint64_t pointer);
/** Whether @p code was seen both before and after the sample, so that no other was in its place. */
bool python_codes_is_certain(const struct python_codes *codes, const struct python_code *code);
/** Make known the code object, if any, whose own bytecode @p pointer points into. */
void python_codes_search(struct python_codes *codes, uint64_t pointer);
