/* What to call a frame. Each distinct frame is named once, on first use. */
#pragma once

#include "profile/name_settings.h"
#include "profile/routines.h"

struct location {
    routine_id routine;
    string_id part; /* "f.cold" where the code is such a part of the routine; otherwise 0 */
    string_id file; /* 0 if unknown, as is a line of 0 */
    uint32_t line;
    bool is_inlined;
};

/** The innermost first, so only the last is not inlined, unless a runtime has. There is always one.
 */
struct locations {
    const struct location *items;
    size_t count;
    uint64_t address;        /* in the module's own addresses */
    uint64_t function_start; /* of the last location's function, or 0 */
};

struct names;
struct module_files;

/** New strings go into @p profile, which must outlive the names. It may grow meanwhile. */
struct names *names_create(struct profile *profile, const struct name_settings *settings);
void names_destroy(struct names *names);
DEFINE_OWNED(names)

/** Valid for as long as @p names. */
const struct locations *names_of(struct names *names, frame_id frame);
/**
 * A frame at the same address that has only these of the locations of @p frame. It is added to the
 * profile, which is then not for storing. For one frame, a @p count must always mean the same ones.
 */
frame_id names_narrow(struct names *names, frame_id frame, const struct location *kept,
                      size_t count);
/** This and the results below are valid for as long as @p names. */
const struct routine *names_routine(const struct names *names, routine_id routine);
const struct origin *names_origin(struct names *names, routine_id routine);
/** The enum runtime_id of a managed function; otherwise 0. */
uint32_t names_runtime(const struct names *names, routine_id routine);
/** Its name, or else "libz.so.1+0x3f20" or "[libz.so.1]". Safe for a terminal. */
const char *names_plain_label(struct names *names, routine_id id);
/** What tells it from the namesakes in the profile, such as "a.c"; "" if it has none. */
const char *names_qualifier(struct names *names, routine_id id);
/**
 * Both, as in "helper (a.c)", and short if the settings say so. Ask when the profile is complete:
 * later frames can change it.
 */
const char *names_label(struct names *names, routine_id id);
/** Whether @p text is the linker's name for it, or its name without scopes, outside C++'s and
 * Rust's manglings. */
bool names_is_synonym(struct names *names, routine_id id, const char *text);
/** Whether @p text is its qualifier, or would be beside other namesakes. */
bool names_fits_qualifier(struct names *names, routine_id id, const char *text);
/** Only the frames of these stacks can clash. @p is_shown has a byte for each of the first. */
void names_show_only(struct names *names, struct span is_shown);
/** Name all that can clash. Returns the highest id of a routine. */
routine_id names_complete(struct names *names);
/** The file name by which all builds of the module at @p path go, though some were renamed. */
const char *names_module_alias(const struct names *names, string_id path);
struct module_files *names_files(struct names *names);

/**
 * The file behind a module, proven by its build id or code hash; NULL if none is at hand. Its path
 * is binary_image()->path, and that of its debug file binary_debug_image()->path. A path is NULL
 * for an image that has no file of its own, such as the vDSO. The names own the binary.
 */
struct binary *names_binary(struct names *names, module_id module);
/** As names_of(), for any ELF address in names_binary(). It has lines even under `no_lines`. */
const struct locations *names_at(struct names *names, module_id module, uint64_t address);
/** A frame's ELF address in names_binary(): `locations.address`, except in a kernel that moved. */
uint64_t names_file_address(struct names *names, frame_id frame);
/** Set the file and the line from a "FILE:LINE", which generated and managed code has. */
void names_take_position(struct names *names, const char *position, struct location *location);
