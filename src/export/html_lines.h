/* The source lines that the page's frames stand at and, only if the user asks, their text. */
#pragma once

#include "base/json.h"
#include "export/export.h"
#include "report/call_paths.h"

/** Zero is empty. Files are numbered from 1, in the order in which they are added. */
struct html_lines {
    ROW_SET(string_id) files;
    VECTOR(struct html_file) by_file;
};

/** The number of the line's file. */
uint32_t html_lines_add(struct html_lines *lines, struct path_line line);
/** `SourceFile` of web/model.js for each file. */
json_t *html_lines_json(struct html_lines *lines, const struct export_context *context);
void html_lines_deinit(struct html_lines *lines);
