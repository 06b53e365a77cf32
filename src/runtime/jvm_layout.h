/* Where HotSpot keeps things, by the VMStructs tables that it exports for its debugger. */
#pragma once

#include "runtime/runtime_reader.h"

/* Each is a field, a static field, the size of a type or a constant. */
enum jvm_name {
    JVM_VERSION,
    JVM_CALL_STUB_RETURN,
    JVM_ARRAY_LENGTH,
    JVM_ARRAY_DATA,

    JVM_CODE_HEAPS,
    JVM_HEAP_MEMORY,
    JVM_HEAP_SEGMAP,
    JVM_HEAP_LOG2_SEGMENT,
    JVM_SPACE_START,
    JVM_SPACE_END,
    JVM_BLOCK_IS_USED,
    JVM_SIZE_OF_BLOCK,

    JVM_BLOB_NAME,
    JVM_BLOB_SIZE,
    JVM_BLOB_FRAME_COMPLETE,
    JVM_BLOB_FRAME_WORDS,
    JVM_BLOB_CODE,
    JVM_BLOB_DATA,

    JVM_NMETHOD_METHOD,
    JVM_NMETHOD_COMPILE_ID,
    JVM_NMETHOD_STATE,
    JVM_NMETHOD_STUBS,
    JVM_NMETHOD_EXCEPTION_HANDLER,
    JVM_NMETHOD_DEOPT_HANDLER,
    JVM_NMETHOD_DEOPT_MH_HANDLER,
    JVM_NMETHOD_ORIGINAL_PC,
    JVM_NMETHOD_PCS,
    JVM_NMETHOD_SCOPES,
    JVM_PC_OFFSET,
    JVM_PC_SCOPE,
    JVM_SIZE_OF_PC,

    JVM_METHOD_CONST,
    JVM_CONST_POOL,
    JVM_CONST_WORDS,
    JVM_CONST_FLAGS,
    JVM_CONST_CODE_SIZE,
    JVM_CONST_NAME_INDEX,
    JVM_CONST_HAS_LINES,
    JVM_SIZE_OF_CONST,
    JVM_POOL_HOLDER,
    JVM_POOL_LENGTH,
    JVM_SIZE_OF_POOL,
    JVM_CLASS_NAME,
    JVM_SYMBOL_LENGTH,
    JVM_SYMBOL_BODY,

    JVM_JAVA_HEAP,
    JVM_COLLECTIONS,
    JVM_PERF_PROLOGUE,
    JVM_PERF_FIRST_ENTRY,
    JVM_PERF_ENTRY_COUNT,
    JVM_PERF_ENTRY_LENGTH,
    JVM_PERF_ENTRY_NAME,
    JVM_PERF_ENTRY_DATA,

    /* Only some versions have these. */
    JVM_FIRST_OPTIONAL,
    JVM_POOL_SOURCE_INDEX = JVM_FIRST_OPTIONAL,
    JVM_CLASS_SOURCE_INDEX,
    JVM_NMETHOD_METADATA,
    JVM_NMETHOD_DEPENDENCIES,
    JVM_NMETHOD_IMMUTABLE_DATA,
    JVM_NMETHOD_IMMUTABLE_SIZE,
    JVM_BLOB_MUTABLE_DATA,
    JVM_BLOB_MUTABLE_SIZE,
    JVM_BLOB_RELOCATION_SIZE,
    JVM_FLAGS,
    JVM_FLAG_COUNT,
    JVM_FLAG_NAME,
    JVM_FLAG_ADDRESS,
    JVM_SIZE_OF_FLAG,
    JVM_NAME_COUNT
};

struct jvm_layout {
    struct process_memory *memory;
    unsigned version; /* 11, 17 and so on */
    struct jvm_entry {
        uint64_t value; /* an offset, the address of a static field, a size or a constant */
        uint8_t size;   /* of a field that is a number or a pointer */
        bool is_signed, is_present;
    } entries[JVM_NAME_COUNT];
};

/** False, with no @p refusal, until the VM can run Java. */
bool jvm_layout_read(const struct runtime_process *process, struct jvm_layout *out,
                     struct error **refusal);

static inline bool jvm_has(const struct jvm_layout *layout, enum jvm_name name)
{
    return layout->entries[name].is_present;
}

static inline uint64_t jvm_value(const struct jvm_layout *layout, enum jvm_name name)
{
    return layout->entries[name].value;
}

/** A field of @p object, which is 0 for a static one. 0 if it cannot be read. */
uint64_t jvm_read(const struct jvm_layout *layout, uint64_t object, enum jvm_name field);
/** The address in @p object that a field gives: as a pointer, or in later versions as an offset. */
uint64_t jvm_read_position(const struct jvm_layout *layout, uint64_t object, enum jvm_name field);
/** A boolean -XX option. False also if the VM does not tell. */
bool jvm_flag_is_on(const struct jvm_layout *layout, const char *name);
/** A number in the UNSIGNED5 coding of debug information and line tables. */
uint32_t jvm_take_number(const struct jvm_layout *layout, struct cursor *cursor);
