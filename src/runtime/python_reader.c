#include "runtime/python_reader.h"

#include "elf/exports.h"
#include "runtime/python_native.h"
#include "runtime/python_position.h"

struct python {
    const struct runtime_process *process;
    struct python_codes codes;
    struct python_native native;
    struct python_callers callers;
    struct python_places places;
    bool has_looked_for_copy;

    /* Of the sample in hand. */
    VECTOR(struct python_activation) activations;
    VECTOR(struct python_frame) captured;
    mixed_frame_list merged;
};

bool python_is_in_image(struct image *image)
{
    return image_find_export(image, "PyEval_EvalCode") ||
           (image_has_section(image, ".PyRuntime") && image_find_symbol(image, "PyEval_EvalCode"));
}

static bool is_in(struct binary *binary)
{
    return python_is_in_image(binary_image(binary));
}

static uint64_t read_constant(struct image *image, uint64_t address, size_t size)
{
    struct cursor cursor = cursor_over(image_bytes_at(image, address));
    return cursor_uint(&cursor, size);
}

/* All of it is in the file, as the process may be gone by now. */
static struct error *find_layout(struct image *image, const struct python_layout **out)
{
    uint64_t version = image_find_symbol(image, "Py_Version");
    /* Before 3.11 it is told by the functions that each version brought. */
    uint32_t hex = version                                       ? read_constant(image, version, 4)
                   : image_find_symbol(image, "PyIter_Send")     ? 0x030a0000
                   : image_find_symbol(image, "PyFrame_GetCode") ? 0x03090000
                                                                 : 0;
    unsigned major = hex >> 24, minor = hex >> 16 & 0xff;
    *out = python_layout_of(major, minor);
    if (!*out) {
        OWNED_MEMORY char *name = hex ? string_format("%u.%u", major, minor) : NULL;
        return error_new("it is version %s, and Sonde knows 3.%d to 3.%d",
                         hex ? name : "3.8 or older", PYTHON_OLDEST_MINOR, PYTHON_NEWEST_MINOR);
    }
    if (image->word_size != 8)
        return error_new("it is a 32-bit build, and Sonde knows 64-bit ones");
    if (image_find_export(image, "_Py_DecRefShared"))
        return error_new("it is a free-threaded build, and Sonde knows those with the GIL");
    uint64_t type = image_find_symbol(image, "PyCode_Type");
    if (!type || read_constant(image, type + PYTHON_BASIC_SIZE_OFFSET, 8) != (*out)->code.size)
        return error_new("its objects are not laid out as in a release of %u.%u", major, minor);
    return NULL;
}

static void *create(const struct runtime_process *process, struct error **refusal)
{
    struct image *image = binary_image(process->binary);
    const struct python_layout *layout;
    if ((*refusal = find_layout(image, &layout)))
        return NULL;
    struct python *python = NEW(struct python);
    python->process = process;
    python->native.binary = process->binary;
    python_codes_init(&python->codes, process, layout,
                      image_find_symbol(image, "PyCode_Type") + process->load_bias);
    return python;
}

static void destroy(void *state)
{
    struct python *python = state;
    python_codes_deinit(&python->codes);
    python_native_deinit(&python->native);
    python_places_deinit(&python->places);
    python_callers_deinit(&python->callers);
    vector_free(&python->activations);
    vector_free(&python->captured);
    vector_free(&python->merged);
    free(python);
}

/* A program that names the type of a shared libpython has the copy of it that is in use. */
static void look_for_copied_type(struct python *python, const struct maps *maps)
{
    python->has_looked_for_copy = true;
    maps_each (mapping, maps) {
        struct image *image = binary_image(mapping->binary);
        uint64_t type = image ? image_find_export(image, "PyCode_Type") : 0;
        if (type && !python_is_in_image(image))
            python->codes.python.code_type = type - mapping->bias;
    }
}

static enum runtime_step step(void *state, struct mixed_walk *mixed)
{
    struct python *python = state;
    const struct walk *walk = &mixed->walk;
    uint64_t sp = walk->registers.values[walk->input->arch->sp];
    if (!mixed->frames->count)
        python->activations.count = 0;
    struct python_activation *inner =
        python->activations.count ? &python->activations.items[python->activations.count - 1]
                                  : NULL;
    if (inner && !inner->end)
        inner->end = sp;
    site_id site = python_native_site(&python->native, walk);
    if (!site)
        return python_native_pass_trampoline(&python->native, mixed) ? RUNTIME_STEP_STEPPED
                                                                     : RUNTIME_STEP_NATIVE;
    if (python_native_kind_of(&python->native, walk, site) == PYTHON_EVAL)
        vector_push(&python->activations,
                    (struct python_activation){.position = mixed->frames->count,
                                               .site = site,
                                               .sp = sp,
                                               .registers = walk->registers,
                                               .is_interrupted = walk->is_interrupted});
    return RUNTIME_STEP_NATIVE;
}

/* False unless the sample came with all of its thread's frames, or with as many as fit. */
static bool take_captured(struct python *python, const struct mixed_walk *mixed, bool *is_whole)
{
    struct cursor cursor = cursor_over(mixed->captured);
    uint32_t count = cursor_u32(&cursor);
    *is_whole = cursor_u32(&cursor);
    struct span frames = cursor_take_array(&cursor, count, sizeof(struct python_frame));
    if (cursor.failed || !count)
        return false;
    vector_reserve(&python->captured, count);
    memcpy(python->captured.items, frames.bytes, frames.size);
    python->captured.count = count;
    python_codes_add_described(&python->codes, cursor_take(&cursor, cursor.left));
    vector_each (frame, &python->captured)
        python_codes_note_running(&python->codes, frame);
    if (python->codes.python.layout->minor >= PYTHON_INLINING_MINOR)
        python_callers_learn(&python->callers, python->captured.items, count, mixed->time_ns);
    return true;
}

static bool has_value(const struct python_activation *activation, const struct walk *walk,
                      uint64_t wanted)
{
    struct python_values values;
    python_copy_values(activation, walk, &values);
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i] == wanted)
            return true;
    return false;
}

/* Add those from @p first on that @p activation runs, or with NULL all. Returns the next. */
static size_t add_captured(struct python *python, const struct mixed_walk *mixed,
                           const struct python_activation *activation, size_t first)
{
    const struct python_frame *frames = python->captured.items;
    size_t end = activation ? first : python->captured.count;
    while (end < python->captured.count && !frames[end++].is_entry)
        continue;
    /* The innermost eval loop has no frame yet while it begins, and none left while it ends. */
    if (activation && activation == python->activations.items && activation->end && end > first) {
        const struct python_frame *entry = &frames[end - 1];
        if (entry->anchor ? entry->anchor >= activation->end
                          : entry->is_entry && !has_value(activation, &mixed->walk, entry->address))
            return first;
    }
    for (size_t i = first; i < end; i++) {
        const struct python_code *code = python_codes_of_frame(&python->codes, &frames[i]);
        python_add_frame(&python->merged, code,
                         code ? python_lines_find(&code->lines, frames[i].offset) : 0, 0);
    }
    return end;
}

static void add_from_copy(struct python *python, const struct mixed_walk *mixed,
                          const struct python_activation *activation, bool is_strict)
{
    struct python_codes *codes = &python->codes;
    struct python_position position =
        python_position_find(&python->places, codes, &python->callers, mixed, activation);
    python_add_frame(&python->merged, position.code, position.line,
                     position.is_inexact ? FRAME_INEXACT : 0);
    if (codes->python.layout->minor >= PYTHON_INLINING_MINOR && !position.is_entry)
        python_callers_add(&python->callers, codes, mixed, activation, position.frame,
                           position.code, is_strict, &python->merged);
}

static void finish(void *state, struct mixed_walk *mixed)
{
    struct python *python = state;
    while (python->activations.count &&
           python->activations.items[python->activations.count - 1].position >=
               mixed->frames->count)
        python->activations.count--;
    if (!python->has_looked_for_copy)
        look_for_copied_type(python, mixed->walk.input->maps);
    python_codes_trim(&python->codes);
    bool is_whole, is_captured = take_captured(python, mixed, &is_whole);
    if (python->activations.count && python->codes.python.layout->minor >= PYTHON_INLINING_MINOR)
        python_callers_read_thread(
            &python->callers, &python->codes,
            &(struct python_sample){mixed, python->activations.items, python->activations.count});
    python->merged.count = 0;
    size_t next_activation = 0, next_captured = 0;
    /* Beneath code that is not Python's own, a wrong caller would mislead the most. */
    bool is_strict = mixed->is_in_kernel;
    for (size_t position = 0; position < mixed->frames->count; position++) {
        struct mixed_frame frame = mixed->frames->items[position];
        enum python_native_kind kind =
            python_native_kind_of(&python->native, &mixed->walk, frame.site);
        is_strict |= kind == PYTHON_FOREIGN && !(frame.flags & FRAME_INTERPRETER);
        if ((python->activations.count && kind >= PYTHON_PLUMBING) ||
            (next_activation && kind == PYTHON_NAMELESS))
            frame.flags |= FRAME_INTERPRETER;
        vector_push(&python->merged, frame);
        if (next_activation == python->activations.count ||
            python->activations.items[next_activation].position != position)
            continue;
        const struct python_activation *activation = &python->activations.items[next_activation++];
        if (is_captured)
            next_captured = add_captured(python, mixed, activation, next_captured);
        else
            add_from_copy(python, mixed, activation, is_strict);
        if (is_captured && !is_whole && next_captured == python->captured.count) {
            python_add_frame(&python->merged, NULL, 0, 0);
            is_captured = false;
        }
    }
    if (is_captured)
        add_captured(python, mixed, NULL, next_captured);
    mixed_frame_list native = *mixed->frames;
    *mixed->frames = python->merged;
    python->merged = native;
}

const struct runtime_reader python_reader = {.id = RUNTIME_PYTHON,
                                             .is_in = is_in,
                                             .create = create,
                                             .destroy = destroy,
                                             .step = step,
                                             .finish = finish};
