/* A copy of one blob of HotSpot's code cache: a compiled method, the interpreter, or stubs. */
#pragma once

#include "runtime/jvm_methods.h"
#include "runtime/jvm_term.h"

enum jvm_blob_kind {
    JVM_NMETHOD,
    JVM_NATIVE_WRAPPER, /* also the intrinsics of method handles and continuations */
    JVM_INTERPRETER,
    JVM_ADAPTERS,  /* they move the arguments of a call, and with them the stack pointer */
    JVM_FRAMELESS, /* stubs that never move it, and are added to all the time */
    JVM_DEOPTIMIZER,
    JVM_SAVER, /* it saves the registers of code that made no call, and fakes a return address */
    JVM_STUBS,
};

/** A method at a line. Scopes count from 1. */
struct jvm_scope {
    managed_function_id function;
    uint32_t line;
    uint32_t caller; /* into which it is inlined, which comes before it; or 0 */
};

/** The way from one pc to the caller, in terms of the registers there. */
struct jvm_rule {
    struct jvm_term pc, sp, fp;
    struct jvm_term method, bcp;
    bool has_interpreter_frame; /* or is about to: the two above are its */
    bool follows_call;
    uint32_t unchanged; /* the registers that the caller gets back as they are, one bit each */
};

struct jvm_point {
    uint64_t pc;
    uint32_t scope;
};

struct jvm_blob {
    uint64_t address, size;
    uint64_t identity; /* the compile id; or of stubs, the address of their name */
    uint64_t seen_ns;  /* it has been at its address since then */
    uint64_t alive_ns; /* it was on a stack then */
    enum jvm_blob_kind kind;
    struct stack_copy code;
    uint64_t frame_size;     /* in bytes, with the return address; or 0 */
    uint64_t frame_complete; /* the address from which it has that frame; or 0 */
    managed_function_id function;
    uint32_t first_line;

    /* Of a JVM_NMETHOD. Its stubs for calls are followed by its handlers. */
    uint64_t call_stubs, handlers, deopt_handler, deopt_mh_handler;
    uint64_t original_pc_offset; /* where a deoptimized frame keeps its return address */
    VECTOR(struct jvm_point) points;
    VECTOR(struct jvm_scope) scopes;

    VECTOR(struct jvm_rule) rules;
    struct map rules_by_pc; /* from 1 */
};

/** NULL unless a whole blob is at @p address. */
struct jvm_blob *jvm_blob_read(struct jvm_methods *methods, uint64_t address, uint64_t time_ns);
void jvm_blob_destroy(struct jvm_blob *blob);
DEFINE_OWNED(jvm_blob)

/** Whether the process still has this very blob. */
bool jvm_blob_is_current(const struct jvm_blob *blob, const struct jvm_layout *layout);

static inline bool jvm_blob_is_method(const struct jvm_blob *blob)
{
    return blob->kind == JVM_NMETHOD || blob->kind == JVM_NATIVE_WRAPPER;
}

/** Without this proof, other code may have been at its address at @p time_ns. Stubs stay. */
static inline bool jvm_blob_was_there(const struct jvm_blob *blob, uint64_t time_ns)
{
    return blob->seen_ns <= time_ns || !jvm_blob_is_method(blob);
}

/** The first point with a scope at or after @p pc; or else the last one; or NULL. */
const struct jvm_point *jvm_blob_find_point(const struct jvm_blob *blob, uint64_t pc);

static inline bool jvm_blob_has_point(const struct jvm_blob *blob, uint64_t pc)
{
    const struct jvm_point *point = jvm_blob_find_point(blob, pc);
    return point && point->pc == pc;
}
