/* The scripts of one isolate: their names and lines, and whether any have died. */
#pragma once

#include "runtime/v8_objects.h"

typedef VECTOR(uint64_t) v8_object_list;

struct v8_line {
    uint32_t start; /* a position in the source */
};

struct v8_script {
    int32_t id;
    char *name;
    int32_t line_offset;
    bool has_lines;
    VECTOR(struct v8_line) later_lines; /* all but the first */
    struct map seen_ns;                 /* by function: when it was first found compiled */
};

/** Set `heap`, and leave the rest zero. */
struct v8_scripts {
    const struct v8_heap *heap;
    struct map by_id;
    uint64_t list_slot; /* the address of the isolate's root that lists them; 0 until it is found */
    int searches;       /* for that */
    struct v8_census {
        int32_t last_id, dead_count;
        uint64_t ended_ns;
    } census;              /* the latest; zero before the first */
    v8_object_list listed; /* by that census */
    bool shuns_successors; /* it finds none that was made just after several that have died */
};

/** Count the scripts anew, if that can be done. @p root_register is 0 where it is not known. */
bool v8_scripts_take_census(struct v8_scripts *scripts, uint64_t root_register);
/** Whether the list can no longer be read at all, as its isolate or process has ended. */
bool v8_scripts_are_gone(const struct v8_scripts *scripts);
/** The id after which at least half of the scripts have died, or else the census's last. */
int32_t v8_scripts_last_before_deaths(const struct v8_scripts *scripts);
/** Add the SharedFunctionInfos of all live scripts to @p out, among a few other objects. */
void v8_scripts_list_functions(const struct v8_scripts *scripts, v8_object_list *out);
/** The script that @p object is, if it lives; or NULL. Valid until v8_scripts_forget(). */
struct v8_script *v8_scripts_find(struct v8_scripts *scripts, uint64_t object);
void v8_scripts_forget(struct v8_scripts *scripts);
void v8_scripts_deinit(struct v8_scripts *scripts);

/** From 1, or 0 where the source could not be read. */
uint32_t v8_script_line(const struct v8_script *script, uint32_t position);
