/* The files at hand for the modules of a profile. Each is sought once, and verified. */
#pragma once

#include "binary/debug_info.h"
#include "binary/kallsyms.h"
#include "binary/store.h"
#include "profile/name_settings.h"
#include "profile/profile.h"

struct module_file {
    struct binary *binary;                /* NULL unless it has an image or a debug file */
    struct kallsyms *kallsyms;            /* or NULL; see module_files_seek_kallsyms() */
    uint64_t kallsyms_shift, image_shift; /* from a kernel's sampled addresses to those of each */
    bool is_sought, has_sought_kallsyms;

    /* What is left out because another build lacks it: see parity.h. */
    bool hides_dwarf, hides_symbols, hides_starts;
    bool hides_link_order;        /* another build may have its files in another order */
    struct map kept_symbols;      /* by module_symbol_key() */
    struct map preferred_aliases; /* from such a key to the string id that replaces it */
};

struct binary_dwarf {
    struct debug_info *info;
    bool is_sought;
};

/** Set the first two fields, and leave the rest zero. */
struct module_files {
    struct profile *profile;
    const struct name_settings *settings;

    struct binary_store *store;
    VECTOR(struct module_file) by_module;
    VECTOR(struct binary_dwarf) by_binary;
    VECTOR(struct kallsyms *) tables;
    struct kallsyms *given_table;
    struct map aliases; /* from a path to the file name that its builds share; both string ids */
};

/** What is refused gets a note in the profile. Valid until the next call. */
const struct module_file *module_files_find(struct module_files *files, module_id id);
/** For a file that was found: add its table, which takes long to read and is seldom needed. */
void module_files_seek_kallsyms(struct module_files *files, module_id id);
/** Turn @p address from the module's own into one of its file's. False if there is none. */
bool module_file_address(const struct module_file *file, const struct module *module,
                         uint64_t *address);
/** The DWARF of one of these binaries, or NULL. */
struct debug_info *module_files_dwarf(struct module_files *files, struct binary *binary);
void module_files_hide_dwarf(struct module_files *files, module_id id);
void module_files_hide_link_order(struct module_files *files, module_id id);
/** Whether the order of the linker's inputs decides its ordinal among its siblings. */
bool module_symbol_has_link_order(const char *symbol);
/** Hide all names but those in @p kept. Without it, also hide where functions start. */
void module_files_hide_symbols(struct module_files *files, module_id id, const struct map *kept);
/** Call the function that was recorded as @p symbol by its alias @p preferred. */
void module_files_prefer_alias(struct module_files *files, module_id id, const char *symbol,
                               const char *preferred);
bool module_file_hides(const struct module_file *file, const char *symbol);
uint64_t module_symbol_key(const char *symbol);
void module_files_set_alias(struct module_files *files, module_id id, const char *alias);
void module_files_deinit(struct module_files *files);

/** A function of @p binary, for the recording of a profile. */
struct function function_of_symbol(struct profile *profile, module_id module, struct binary *binary,
                                   const struct symbol *symbol);
/** Note that the file of the name @p path is not the one that was sampled. */
void note_mismatch(struct profile *profile, const char *path, const struct build_id *sampled);
