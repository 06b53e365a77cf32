/* What `export` and `report --open` have in common: how their options reach a page or an image. */
#pragma once

#include "cli/command.h"
#include "cli/reading.h"
#include "export/export.h"

struct page_options {
    bool with_source;
    option_texts source_directories;
    struct buffer filters;
};

/* clang-format off */
/** Rows for a table whose settings hold a struct page_options at @p at. */
#define PAGE_OPTIONS(at)                                                                           \
    {"with-source", 0, NULL, option_flag, (at) + offsetof(struct page_options, with_source),       \
     "put the text of sampled lines in the HTML page, for its owner only"},                        \
    {"source-dir", 0, "DIR", option_text_each,                                                     \
     (at) + offsetof(struct page_options, source_directories),                                     \
     "with --with-source: look for sources under DIR"}
/* clang-format on */

/** For a command's check. @p needed is the option that asks for a page, or NULL if it was given. */
MUST_CHECK struct error *page_options_check(struct page_options *options, const struct call *call,
                                            const char *needed);
/** The options and the reading must outlive @p context. */
void page_options_apply(struct page_options *options, const struct reading *reading,
                        struct export_context *context);
void page_options_deinit(struct page_options *options);
