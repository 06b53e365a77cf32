#include "binary/search_paths.h"

#include "base/text.h"

#include <glob.h>

void search_paths_add_rooted(struct search_paths *candidates, const struct file_search *search,
                             const char *path)
{
    if (search->live_pid)
        vector_push(candidates, string_format("/proc/%d/root%s", search->live_pid, path));
    if (search->symfs)
        vector_push(candidates, string_format("%s%s", search->symfs, path));
    vector_push(candidates, string_copy(path));
}

void search_paths_add_beside(struct search_paths *candidates, const struct image *image,
                             const char *name)
{
    /* A debug file is often reached through a link in .build-id. */
    OWNED_MEMORY char *path = image && image->path ? realpath(image->path, NULL) : NULL;
    if (path)
        vector_push(candidates,
                    string_format("%.*s%s", (int)(text_file_name(path) - path), path, name));
}

/* Each line is "0xBUILD_ID=PATH", with a path from the symfs. */
static void add_listed(struct search_paths *candidates, const char *symfs,
                       const struct build_id *id)
{
    OWNED_MEMORY char *list = file_read_text("%s/build_id_list", symfs);
    for (char *rest = list, *line; (line = strsep(&rest, "\r\n"));) {
        const char *path = strchr(line, '=');
        struct build_id listed = build_id_parse(line + (text_starts_with(line, "0x") ? 2 : 0));
        if (path && build_id_matches(&listed, id))
            vector_push(candidates, string_format("%s/%s", symfs, path + 1));
    }
}

void search_paths_add_simpleperf(struct search_paths *candidates, const struct file_search *search,
                                 const struct build_id *id, const char *path)
{
    if (!search->symfs)
        return;
    add_listed(candidates, search->symfs, id);
    vector_push(candidates, string_format("%s/%s", search->symfs, text_file_name(path)));
}

void search_paths_add_indexed(struct search_paths *candidates, const struct file_search *search,
                              const struct build_id *id)
{
    if (!search->symfs_index || !id->size)
        return;
    const symfs_file_list *files = symfs_index_files(search->symfs_index);
    vector_each (file, files)
        if (build_id_matches(&file->build_id, id))
            vector_push(candidates, string_copy(file->path));
}

static void add_by_id(struct search_paths *candidates, const char *root, const char *tree,
                      const struct build_id *id, const char *suffix)
{
    if (!root || !id->size)
        return;
    /* Older versions of perf name the files in their cache by the padded id. */
    size_t sizes[] = {build_id_true_size(id), id->size};
    for (int i = 0; i < 1 + (sizes[0] != sizes[1]); i++) {
        char hex[BUILD_ID_TEXT_SIZE];
        text_hex((struct span){id->bytes, sizes[i]}, hex);
        vector_push(candidates,
                    string_format("%s%s/.build-id/%.2s/%s%s", root, tree, hex, hex + 2, suffix));
    }
}

void search_paths_add_build_id(struct search_paths *candidates, const struct file_search *search,
                               const struct build_id *id, const char *suffix)
{
    SCOPED(search_paths) struct search_paths trees = {0};
    add_by_id(candidates, search->symfs, "", id, suffix);
    search_paths_add_rooted(&trees, search, "/usr/lib/debug");
    vector_each (tree, &trees)
        add_by_id(candidates, *tree, "", id, suffix);
}

void search_paths_add_perf_cache(struct search_paths *candidates, const struct file_search *search,
                                 const struct build_id *id, const char *item)
{
    OWNED_MEMORY char *suffix = string_format("/%s", item);
    add_by_id(candidates, search->symfs, "/.debug", id, suffix);
    add_by_id(candidates, search->symfs, "", id, suffix);
    add_by_id(candidates, getenv("PERF_BUILDID_DIR"), "", id, suffix);
    add_by_id(candidates, getenv("HOME"), "/.debug", id, suffix);
}

char *search_paths_backup_path(const char *path, unsigned number)
{
    return string_format("%s.~%u~", path, number);
}

void search_paths_add_backups(struct search_paths *candidates, const char *path)
{
    /* The user may have deleted some, so a gap is not the end. */
    SCOPED(buffer) struct buffer pattern = {0};
    for (; *path; path++)
        buffer_put_format(&pattern, "%s%c", strchr("\\*?[", *path) ? "\\" : "", *path);
    buffer_put_text(&pattern, ".~[1-9]*~");
    glob_t found = {0};
    if (glob(buffer_text(&pattern), 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            vector_push(candidates, string_copy(found.gl_pathv[i]));
    globfree(&found);
}

void search_paths_deinit(struct search_paths *candidates)
{
    vector_each (path, candidates)
        free(*path);
    vector_free(candidates);
}
