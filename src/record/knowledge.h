/* What has been learnt of code, and holds for every recording that one thread makes or reads. */
#pragma once

#include "binary/store.h"
#include "record/kernel_symbols.h"
#include "unwind/sites.h"

struct knowledge {
    struct binary_store *binaries;
    struct sites sites;
    struct kernel_symbols kernel;
};

struct name_settings;

/** @p names is NULL for the running machine. It must outlive the knowledge. */
void knowledge_init(struct knowledge *knowledge, const struct name_settings *names);
void knowledge_deinit(struct knowledge *knowledge);
