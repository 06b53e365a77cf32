/*
 * A dex file, Android's bytecode, as a process has it in memory: from an APK, a jar or a vdex file,
 * or unpacked. It may be standard, one of a container (version 41), or compact.
 */
#pragma once

#include "process/process_memory.h"

enum { DEX_MAX_NAME = 1024 };

/** Addresses in the process. */
struct dex_range {
    uint64_t start, size;
};

struct dex_file {
    struct process_memory *memory;
    bool is_compact;
    struct dex_range data; /* to which offsets refer. It holds the code, and files may share it. */
    struct dex_range strings, types, methods, classes;
    uint32_t debug_blocks, debug_table, debug_base; /* of a compact file */

    /* Each is made on first use, and sorted. */
    VECTOR(struct dex_key) by_code, by_class_name;
    bool has_by_code, has_by_class_name;
};

struct dex_method {
    char name[2 * DEX_MAX_NAME]; /* such as java.util.HashMap.get */
    char file[DEX_MAX_NAME];     /* or "" */
    uint32_t line;               /* or 0 */
    bool is_at_start;            /* the address is that of its first instruction */
    bool shares_code;            /* with a method of another name, which may be the one that runs */
};

/** False unless a dex file's header is at @p address. */
bool dex_file_init(struct dex_file *dex, struct process_memory *memory, uint64_t address);
void dex_file_deinit(struct dex_file *dex);
/** The method that has an instruction at @p address. */
bool dex_file_find_method(struct dex_file *dex, uint64_t address, struct dex_method *out);
/** Whether it defines the class @p name, such as java.util.Map$Entry. @p file is as in a method. */
bool dex_file_find_class(struct dex_file *dex, const char *name, char file[DEX_MAX_NAME]);
size_t dex_file_class_count(const struct dex_file *dex);
