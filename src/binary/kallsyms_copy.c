#include "binary/kallsyms_copy.h"

#include "binary/search_paths.h"

enum { USUAL_SIZE = 8 << 20 };

/* Only the per-CPU symbols of older x86 kernels come before _stext. */
enum { HEAD_BYTES = 64 * 1024, HEAD_STEP = 1024 };

static size_t line_start(struct span text, size_t offset)
{
    const uint8_t *newline = memrchr(text.bytes, '\n', offset);
    return newline ? newline + 1 - text.bytes : 0;
}

static size_t next_line(struct span text, size_t offset)
{
    const uint8_t *newline = memchr(text.bytes + offset, '\n', text.size - offset);
    return newline ? (size_t)(newline + 1 - text.bytes) : text.size;
}

/* The kernel's own lines are in order. Those of modules follow, and count as beyond them all. */
static uint64_t line_address(struct span text, size_t line)
{
    size_t end = next_line(text, line);
    if (end - line < 4 || text.bytes[end - 1] != '\n' || text.bytes[end - 2] == ']')
        return UINT64_MAX;
    char digits[17] = {0};
    return strtoull(memcpy(digits, text.bytes + line, MIN(end - line, 16)), NULL, 16);
}

static size_t first_line_above(struct span text, uint64_t address)
{
    size_t low = 0, high = text.size;
    while (low < high) {
        size_t middle = line_start(text, low + (high - low) / 2);
        if (line_address(text, middle) <= address)
            low = next_line(text, middle);
        else
            high = middle;
    }
    return low;
}

const struct symbol *kallsyms_copy_find(struct kallsyms_copy *copy, uint64_t address)
{
    struct span text = copy->text;
    if (!cache_entry_is_intact(&copy->cached))
        return NULL;
    size_t above = address < copy->start.stext ? 0 : first_line_above(text, address);
    if (!above || line_address(text, above) == UINT64_MAX)
        return NULL;
    size_t first = line_start(text, above - 1);
    uint64_t start = line_address(text, first);
    while (first && line_address(text, line_start(text, first - 1)) == start)
        first = line_start(text, first - 1);
    kallsyms_deinit(&copy->nearby);
    kallsyms_init_text(&copy->nearby, span_slice(text, first, next_line(text, above) - first));
    return cache_entry_is_intact(&copy->cached) ? kallsyms_find(&copy->nearby, address) : NULL;
}

static bool use_text(struct kallsyms_copy *copy, struct span text)
{
    copy->text = text;
    struct span head = {text.bytes, MIN(text.size, HEAD_BYTES)};
    const uint8_t *stext = head.size ? memmem(head.bytes, head.size, " _stext\n", 8) : NULL;
    if (stext) {
        /* _text can come just after it. */
        head.size = line_start(text, MIN((size_t)(stext - text.bytes) + HEAD_STEP, text.size));
        kallsyms_init_text(&copy->nearby, head);
        copy->start = copy->nearby.start;
    }
    if (!copy->start.stext)
        kallsyms_copy_deinit(copy);
    return copy->start.stext;
}

static struct cache_key key_of(const struct build_id *id)
{
    struct cache_key key = {.kind = "kallsyms", .build_id = *id, .is_verbatim = true};
    key.build_id.size = build_id_true_size(id);
    return key;
}

static bool open_cached(struct kallsyms_copy *copy, const struct build_id *id)
{
    struct cache_key key = key_of(id);
    return cache_get(&key, &copy->cached) && use_text(copy, copy->cached.bytes);
}

bool kallsyms_copy_open(struct kallsyms_copy *copy, const struct build_id *id)
{
    if (open_cached(copy, id))
        return true;
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_perf_cache(&candidates, &(struct file_search){0}, id, "kallsyms");
    vector_each (path, &candidates)
        if (!error_discard(mapped_file_open(&copy->perf_file, *path)) &&
            use_text(copy, copy->perf_file.span))
            return true;
    return false;
}

bool kallsyms_copy_make(struct kallsyms_copy *copy, const struct build_id *id)
{
    struct cache_key key = key_of(id);
    if (!cache_accepts(&key, USUAL_SIZE))
        return false;
    SCOPED(buffer) struct buffer text = {0};
    vector_reserve(&text, 2 * (size_t)USUAL_SIZE);
    return !error_discard(file_read("/proc/kallsyms", &text)) &&
           cache_put(&key, buffer_span(&text)) && open_cached(copy, id);
}

void kallsyms_copy_deinit(struct kallsyms_copy *copy)
{
    kallsyms_deinit(&copy->nearby);
    cache_entry_deinit(&copy->cached);
    mapped_file_deinit(&copy->perf_file);
    *copy = (struct kallsyms_copy){0};
}
