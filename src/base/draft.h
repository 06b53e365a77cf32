/* A file that is written under a hidden name, beside the one that it is to have. */
#pragma once

#include "base/exit_hook.h"

#include <stdbool.h>

/** Zero is none. It must stay in place. */
struct draft_name {
    char *path;
    struct exit_hook exit_hook;
};

/** Create the file. Returns its descriptor, or -1 with errno set. The umask applies to @p mode. */
int draft_create(struct draft_name *draft, const char *beside, mode_t mode);
/** Call this once the file has been renamed. */
void draft_release(struct draft_name *draft);
/** Remove the file, unless it was released. */
void draft_remove(struct draft_name *draft);

/** As rename(), but it fails with EEXIST if the name is taken. */
bool rename_without_replacing(const char *from, const char *to);
/** Rename to the first free one of STEM.1, STEM.2, ... Returns it, or NULL with errno set. */
char *rename_to_numbered(const char *from, const char *stem);
