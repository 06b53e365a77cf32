/*
 * The units and entries of DWARF 2 to 5. A section is decompressed when it is first read, and a
 * unit is parsed when it is first asked for. Whatever is damaged reads as absent.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "elf/image.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_RNGLISTS,
    DEBUG_RANGES,
    DEBUG_ADDR,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_ARANGES,
    DEBUG_SECTION_COUNT
};

/** The attributes that are kept. */
enum debug_field {
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ORIGIN,
    FIELD_SPECIFICATION,
    FIELD_EXTERNAL,
    FIELD_DECL_FILE,
    FIELD_DECL_LINE,
    FIELD_LANGUAGE,
    FIELD_LOW_PC,
    FIELD_HIGH_PC,
    FIELD_RANGES,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_DISCRIMINATOR,
    FIELD_LINE_TABLE,
    FIELD_DIRECTORY,
    FIELD_DWO_NAME,
    FIELD_DWO_ID,
    FIELD_STRINGS_BASE,
    FIELD_ADDRESSES_BASE,
    FIELD_RNGLISTS_BASE,
    FIELD_RANGES_BASE,
    FIELD_COUNT
};

struct debug_value {
    uint64_t number; /* for a string in place, its address */
    uint32_t form;   /* 0 if the attribute is absent */
};

struct debug_entry {
    uint32_t tag; /* 0 ends a list of children */
    bool has_children;
    struct debug_value fields[FIELD_COUNT];
};

/** What the size of a form depends on. */
struct debug_format {
    uint8_t version, address_size, offset_size;
};

struct debug_unit {
    struct debug_file *file;
    uint64_t offset;
    struct span bytes;    /* with the header */
    struct span children; /* what follows the root entry */
    struct debug_format format;
    struct debug_entry root;
    uint64_t dwo_id;
    const struct debug_unit *skeleton; /* of a split unit; otherwise the unit itself */
    struct abbreviations *abbreviations;
};

struct debug_unit_slot {
    uint64_t offset;
    struct debug_unit *unit;
};

/** Set the first two fields, and leave the rest zero. */
struct debug_file {
    struct image *image;
    bool is_split;                 /* the names of its sections end in .dwo */
    struct debug_file *supplement; /* what dwz moved out of it, or NULL */

    struct span sections[DEBUG_SECTION_COUNT];
    bool has_section[DEBUG_SECTION_COUNT];
    VECTOR(struct debug_unit_slot) slots;
    uint64_t scanned_size, ranges_read, abbreviation_bytes_read;
    struct map abbreviations;
    struct arena arena;
};

void debug_file_deinit(struct debug_file *file);
/** False if sections were lost while they were mapped. Ask after reading them. */
bool debug_file_is_intact(const struct debug_file *file);
struct span debug_file_section(struct debug_file *file, enum debug_section section);
/** The unit that holds @p offset of .debug_info, or NULL. The file owns it. */
struct debug_unit *debug_file_unit(struct debug_file *file, uint64_t offset);
/** The offset of the unit after the one at @p offset; past the last, the size of the section. */
uint64_t debug_file_next_unit(struct debug_file *file, uint64_t offset);

/** Take something that starts with its length, which also tells @p offset_size. */
struct cursor debug_take_sized(struct cursor *cursor, uint8_t *offset_size);
struct debug_value debug_read_value(struct cursor *cursor, struct debug_format format,
                                    uint64_t form);
/** Read an entry. Unless @p wants_all, only functions and inlined calls get their fields. */
bool debug_read_entry(const struct debug_unit *unit, struct cursor *cursor, bool wants_all,
                      struct debug_entry *out);

/** "" if @p value is no string. */
const char *debug_unit_string(const struct debug_unit *unit, struct debug_value value);

/** A function as the source declares it, gathered from an entry and those that it refers to. */
struct debug_function {
    const char *name;              /* the linkage name, or else the name, or "" */
    const char *bare_name;         /* the name, or "" */
    const struct debug_unit *unit; /* in whose line table `file` is; NULL if none is given */
    uint32_t file, line;
    uint64_t origin;      /* the offset of its abstract entry, if that is in the same unit; or 0 */
    uint64_t declaration; /* the offset of the last entry that was followed */
    const struct debug_unit *declaring_unit; /* which holds that; NULL if it is damaged */
    bool is_external, is_member;
};

/** The function at @p offset in the unit. */
struct debug_function debug_unit_function(const struct debug_unit *unit, uint64_t offset);
/** Take the file and line of @p function from the entry at @p offset. */
void debug_unit_take_declaration(const struct debug_unit *unit, uint64_t offset,
                                 struct debug_function *function);
/** The offset of the abstract origin of @p entry, if that is in the same unit; or 0. */
uint64_t debug_entry_local_origin(const struct debug_entry *entry);
