#pragma once

#include "export/export.h"

struct export_format {
    const char *name;
    bool is_binary;
    struct exporter *(*create)(const struct export_context *context);
};

/** Add a format to `sonde export`. Only in src/cli, all of which is linked in. */
#define EXPORT_FORMAT(name, is_binary, create)                                                     \
    static const struct export_format format_##name = {#name, is_binary, create};                  \
    static const struct export_format *const format_entry_##name                                   \
        __attribute__((used, section("sonde_formats"))) = &format_##name
