#include "export/perfetto_stacks.h"

#include "export/kernel_addresses.h"
#include "export/protobuf.h"
#include "profile/marker.h"

enum {
    INTERNED_FUNCTION_NAME = 5,
    INTERNED_FRAME,
    INTERNED_CALLSTACK,
    INTERNED_BUILD_ID = 16,
    INTERNED_MAPPING_PATH,
    INTERNED_SOURCE_PATH,
    INTERNED_MAPPING,
};
enum { IID = 1, STRING_BYTES = 2, CALLSTACK_FRAME = 2 };
enum { MAPPING_BUILD_ID = 2, MAPPING_PATH = 7 };
enum { FRAME_NAME = 2, FRAME_MAPPING, FRAME_ADDRESS, FRAME_SOURCE, FRAME_LINE };

static uint64_t intern_string(struct perfetto_stacks *stacks, unsigned kind, const char *text)
{
    uint64_t iid = strings_intern(&stacks->strings, text) + 1;
    if (map_get(&stacks->written_strings, map_key(kind, iid)))
        return iid;
    map_set(&stacks->written_strings, map_key(kind, iid), true);
    size_t start = protobuf_begin(&stacks->fresh, kind);
    protobuf_uint(&stacks->fresh, IID, iid);
    if (kind == INTERNED_BUILD_ID) {
        struct build_id id = build_id_parse(text);
        protobuf_bytes(&stacks->fresh, STRING_BYTES, (struct span){id.bytes, id.size});
    } else {
        protobuf_text(&stacks->fresh, STRING_BYTES, text);
    }
    protobuf_end(&stacks->fresh, start);
    return iid;
}

static uint64_t intern_mapping(struct perfetto_stacks *stacks, module_id id)
{
    if (map_get(&stacks->mappings, id))
        return id + 1;
    map_set(&stacks->mappings, id, true);
    const struct module *module = &stacks->profile->modules.items[id];
    /* Perfetto knows the kernel by this path, and by its having no build id. */
    bool is_kernel = module->kind == BINARY_KERNEL;
    OWNED_MEMORY char *path =
        string_copy(is_kernel ? "kernel" : profile_text(stacks->profile, module->path));
    SCOPED(buffer) struct buffer mapping = {0};
    protobuf_uint(&mapping, IID, id + 1);
    protobuf_uint(&mapping, MAPPING_BUILD_ID,
                  intern_string(stacks, INTERNED_BUILD_ID,
                                is_kernel ? "" : profile_text(stacks->profile, module->build_id)));
    for (char *rest = path, *part; (part = strsep(&rest, "/"));)
        if (*part)
            protobuf_uint(&mapping, MAPPING_PATH,
                          intern_string(stacks, INTERNED_MAPPING_PATH, part));
    protobuf_bytes(&stacks->fresh, INTERNED_MAPPING, buffer_span(&mapping));
    return id + 1;
}

/* @p at is NULL for a frame that is no code. */
static void add_frame(struct perfetto_stacks *stacks, const char *name, module_id module,
                      uint64_t address, const struct location *at)
{
    uint64_t name_iid = intern_string(stacks, INTERNED_FUNCTION_NAME, name);
    uint64_t mapping_iid = intern_mapping(stacks, module);
    uint64_t source_iid = at && at->file ? intern_string(stacks, INTERNED_SOURCE_PATH,
                                                         profile_text(stacks->profile, at->file))
                                         : 0;
    struct buffer *out = &stacks->fresh;
    size_t start = protobuf_begin(out, INTERNED_FRAME);
    protobuf_uint(out, IID, ++stacks->frame_count);
    protobuf_uint(out, FRAME_NAME, name_iid);
    protobuf_uint(out, FRAME_MAPPING, mapping_iid);
    protobuf_uint(out, FRAME_ADDRESS, address);
    if (source_iid) {
        protobuf_uint(out, FRAME_SOURCE, source_iid);
        protobuf_uint(out, FRAME_LINE, at->line);
    }
    protobuf_end(out, start);
}

/* Each inlined function is a frame of its own, and their iids are consecutive. */
static void push_frames(struct perfetto_stacks *stacks, frame_id frame)
{
    const struct locations *locations = names_of(stacks->names, frame);
    uint64_t first = map_get(&stacks->frames, frame);
    if (!first) {
        map_set(&stacks->frames, frame, first = stacks->frame_count + 1);
        for (const struct location *at = locations->items; at < locations->items + locations->count;
             at++)
            add_frame(stacks, names_label(stacks->names, at->routine),
                      profile_function(stacks->profile, frame)->module,
                      frame_export_address(stacks->profile, stacks->names, frame), at);
    }
    for (size_t i = 0; i < locations->count; i++)
        vector_push(&stacks->path, first + i);
}

static void push_marker(struct perfetto_stacks *stacks, marker_id marker)
{
    uint64_t key = map_key(true, marker);
    if (!map_get(&stacks->frames, key)) {
        SCOPED(buffer) struct buffer label = {0};
        marker_put_label(marker, &label);
        add_frame(stacks, buffer_text(&label), 0, 0, NULL);
        map_set(&stacks->frames, key, stacks->frame_count);
    }
    vector_push(&stacks->path, map_get(&stacks->frames, key));
}

uint64_t perfetto_stacks_intern(struct perfetto_stacks *stacks, stack_id stack, enum stop stop)
{
    struct markers markers = markers_of(stack, stop);
    uint64_t key = map_key(markers.count ? stop + 1 : 0, stack);
    uint64_t iid = map_get(&stacks->callstacks, key);
    if (iid)
        return iid;
    map_set(&stacks->callstacks, key, iid = stacks->callstacks.count + 1);
    for (; stack; stack = stacks->profile->stacks.items[stack].caller)
        push_frames(stacks, stacks->profile->stacks.items[stack].frame);
    while (markers.count--)
        push_marker(stacks, markers.items[markers.count]);
    size_t start = protobuf_begin(&stacks->fresh, INTERNED_CALLSTACK);
    protobuf_uint(&stacks->fresh, IID, iid);
    while (stacks->path.count)
        protobuf_uint(&stacks->fresh, CALLSTACK_FRAME, stacks->path.items[--stacks->path.count]);
    protobuf_end(&stacks->fresh, start);
    return iid;
}

void perfetto_stacks_deinit(struct perfetto_stacks *stacks)
{
    buffer_deinit(&stacks->fresh);
    strings_deinit(&stacks->strings);
    map_deinit(&stacks->written_strings);
    map_deinit(&stacks->callstacks);
    map_deinit(&stacks->frames);
    map_deinit(&stacks->mappings);
    vector_free(&stacks->path);
}
