#include "export/html_lines.h"

#include "base/text.h"
#include "export/html_facts.h"
#include "profile/module_files.h"
#include "report/annotation_sources.h"

/* No more of a file is given away than these lines on either side of one with samples. */
enum { CONTEXT_LINES = 3 };

struct html_file {
    VECTOR(uint32_t) sampled;
    enum source_state state;
    json_t *text; /* by line; NULL until the file is sought */
};

uint32_t html_lines_add(struct html_lines *lines, struct path_line line)
{
    uint32_t id = row_set_intern(&lines->files, line.file);
    struct html_file *file = vector_at(&lines->by_file, id);
    vector_push(&file->sampled, line.number);
    return id + 1;
}

static json_t *text_json(struct sources *sources, const char *path, const struct html_file *file)
{
    json_t *text = json_object();
    vector_each (sampled, &file->sampled) {
        uint32_t first = *sampled - MIN(*sampled, CONTEXT_LINES);
        for (uint32_t line = first; line - first <= *sampled - first + CONTEXT_LINES; line++) {
            OWNED_MEMORY char *key = string_format("%u", line);
            OWNED_MEMORY char *words = sources_line(sources, path, line);
            if (words)
                json_object_set_new(
                    text, key,
                    json_sprintf("%*s%s", sources_indent(sources, path, line), "", words));
        }
    }
    return text;
}

/* A file is shown only if it is that of every build which has code from it. */
static void seek(struct html_file *file, const char *path, frame_id frame,
                 const struct export_context *context)
{
    if (file->text && file->state != SOURCE_FINE)
        return;
    struct names *names = context->names;
    struct binary *binary = names_binary(names, profile_function(context->profile, frame)->module);
    SCOPED(sources)
    struct sources sources = {.directories = context->source_directories,
                              .directory_count = context->source_directory_count,
                              .built_wall_ns = annotation_built_wall_ns(context->profile, binary)};
    sources_add(&sources, path, binary ? module_files_dwarf(names_files(names), binary) : NULL,
                names_file_address(names, frame));
    file->state = sources.files.items->state;
    file->text = file->text ?: text_json(&sources, path, file);
}

static void seek_all(struct html_lines *lines, const struct export_context *context)
{
    const struct profile *profile = context->profile;
    SCOPED(map) struct map is_sought = {0};
    for (frame_id frame = 1; frame < profile->frames.count; frame++) {
        const struct locations *locations = names_of(context->names, frame);
        for (size_t i = 0; i < locations->count; i++) {
            string_id path = locations->items[i].file;
            uint64_t key = map_key(profile_function(profile, frame)->module, path);
            if (map_get(&is_sought, key))
                continue;
            map_set(&is_sought, key, true);
            uint32_t file = row_set_intern(&lines->files, path);
            if (file < lines->by_file.count)
                seek(&lines->by_file.items[file], profile_text(profile, path), frame, context);
        }
    }
}

json_t *html_lines_json(struct html_lines *lines, const struct export_context *context)
{
    if (context->with_source)
        seek_all(lines, context);
    json_t *list = json_array();
    for (size_t id = 0; id < lines->by_file.count; id++) {
        const struct html_file *file = &lines->by_file.items[id];
        /* The directories of a build are no more for strangers than its text is. */
        const char *path = profile_text(context->profile, lines->files.items[id]);
        json_array_append_new(
            list, json_pack("{so sO? ss}", "path",
                            html_facts_text(context->with_source ? path : text_file_name(path)),
                            "text", file->state == SOURCE_FINE ? file->text : NULL, "whyNoText",
                            file->text ? source_state_meaning(file->state) : ""));
    }
    return list;
}

void html_lines_deinit(struct html_lines *lines)
{
    vector_each (file, &lines->by_file) {
        vector_free(&file->sampled);
        json_decref(file->text);
    }
    vector_free(&lines->by_file);
    row_set_free(&lines->files);
}
