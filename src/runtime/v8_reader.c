#include "runtime/v8_reader.h"

#include "runtime/v8_builtins.h"
#include "runtime/v8_isolate.h"
#include "unwind/arch/aarch64.h"
#include "unwind/other_stack.h"

enum { FRAME_RETURN = 8, MAX_ISOLATES = 256 };

struct v8_reader {
    const struct runtime_process *process;
    struct v8_layout layout;
    struct v8_heap heap;
    struct v8_builtins builtins;
    struct map isolates; /* by tid */
    managed_function_id regexp, wasm;

    struct v8_isolate *isolate; /* of the sample in hand, once it has met one of its frames */
    bool callee_built_frame;    /* for the frame that is next */
};

static const struct v8_return in_frame = {.place = V8_RETURN_IN_FRAME};

static void destroy_isolates(struct v8_reader *reader)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&reader->isolates, &position));)
        v8_isolate_destroy(map_entry_pointer(entry));
    map_deinit(&reader->isolates);
}

static struct v8_isolate *find_isolate(struct v8_reader *reader, const struct mixed_walk *mixed)
{
    if (reader->isolate)
        return reader->isolate;
    struct v8_isolate *isolate = map_get_pointer(&reader->isolates, (uint32_t)mixed->tid);
    if (!isolate) {
        if (reader->isolates.count == MAX_ISOLATES) /* most of those workers will have ended */
            destroy_isolates(reader);
        isolate =
            v8_isolate_create(&reader->heap, reader->process->arch, reader->process->functions);
        map_set_pointer(&reader->isolates, (uint32_t)mixed->tid, isolate);
    }
    v8_isolate_begin_sample(isolate, v8_root_register(&mixed->walk), mixed->time_ns);
    if (isolate->scripts.list_slot && !isolate->has_sought_copy) {
        isolate->builtin_copy = v8_builtin_copy_find(reader->process, mixed->walk.input->maps,
                                                     isolate->scripts.list_slot);
        isolate->has_sought_copy = true;
    }
    return reader->isolate = isolate;
}

/* The builtin at an address in the process, or NULL. That becomes its address in the binary. */
static const struct v8_builtin *find_builtin(struct v8_reader *reader,
                                             const struct mixed_walk *mixed,
                                             const struct mapping *mapping, uint64_t *address)
{
    uint64_t bias = mapping->bias;
    if (binary_is_generated(mapping->binary)) {
        const struct v8_builtin_copy *copy = &find_isolate(reader, mixed)->builtin_copy;
        if (*address - copy->start >= copy->size)
            return NULL;
        bias = copy->bias;
    } else if (mapping->binary != reader->process->binary) {
        return NULL;
    }
    const struct v8_builtin *builtin = v8_builtins_find(&reader->builtins, *address + bias);
    *address += builtin ? bias : 0;
    return builtin;
}

static enum runtime_step end(struct walk *walk, enum stop stop)
{
    walk->stop = stop;
    return RUNTIME_STEP_ENDED;
}

static enum runtime_step end_outside_copy(struct walk *walk, uint64_t address)
{
    uint64_t sp = walk->registers.values[walk->input->arch->sp];
    return end(walk, other_stack_stop(walk->input, sp, address));
}

static enum runtime_step return_to(struct v8_reader *reader, struct mixed_walk *mixed, uint64_t pc,
                                   uint64_t fp, uint64_t sp)
{
    struct walk *walk = &mixed->walk;
    const struct arch *arch = walk->input->arch;
    pc &= walk->address_mask;
    const struct mapping *mapping = maps_find(walk->input->maps, pc - 1);
    /* The signal engine learns of a mapping only once a sample is taken in it. */
    if (!mapping && !v8_codes_find(&find_isolate(reader, mixed)->codes, pc - 1, 0, mixed->time_ns))
        return end(walk, STOP_NO_UNWIND_INFO);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    uint64_t address = pc;
    const struct v8_builtin *builtin =
        mapping ? find_builtin(reader, mixed, mapping, &address) : NULL;
    /* The deoptimiser makes frames that return to the first instruction of a builtin. */
    bool is_at_entry = builtin && builtin->address == address;
    if (image && !is_at_entry && !arch->follows_call(image, pc + mapping->bias))
        return end(walk, STOP_NO_UNWIND_INFO);
    if (image && !builtin && arch->lr)
        return aarch64_return_by_record(walk, pc, fp, sp) ? RUNTIME_STEP_STEPPED
                                                          : end(walk, STOP_NO_UNWIND_INFO);
    walk->registers.known &= image && !builtin ? 0 : v8_kept_registers(arch);
    registers_set(&walk->registers, arch->fp, fp);
    walk_return(walk, pc, sp);
    walk->is_interrupted = is_at_entry;
    return RUNTIME_STEP_STEPPED;
}

static enum runtime_step leave(struct v8_reader *reader, struct mixed_walk *mixed,
                               struct v8_return where)
{
    struct walk *walk = &mixed->walk;
    const struct arch *arch = walk->input->arch;
    uint64_t sp = walk->registers.values[arch->sp], fp, saved_fp, pc;
    reader->callee_built_frame = where.has_built_callers_frame;
    if (!registers_get(&walk->registers, arch->fp, &fp))
        return end(walk, STOP_NO_UNWIND_INFO);
    switch (where.place) {
    case V8_RETURN_IN_FRAME:
        if (fp < sp || fp % V8_WORD)
            return end(walk, STOP_NO_UNWIND_INFO);
        if (!walk_read(walk, fp, &saved_fp) || !walk_read(walk, fp + FRAME_RETURN, &pc))
            return end_outside_copy(walk, fp + FRAME_RETURN);
        return return_to(reader, mixed, pc, saved_fp, fp + FRAME_RETURN + V8_WORD);
    case V8_RETURN_ON_STACK:
        if (!walk_read(walk, sp + where.depth, &pc))
            return end_outside_copy(walk, sp + where.depth);
        return return_to(reader, mixed, pc, fp, sp + where.depth + V8_WORD);
    case V8_RETURN_IN_REGISTER:
        if (!registers_get(&walk->registers, where.number, &pc))
            return end(walk, STOP_NO_UNWIND_INFO);
        return return_to(reader, mixed, pc, fp, sp + where.depth);
    default:
        return end(walk, STOP_NO_UNWIND_INFO);
    }
}

/* Where no path from the entry tells. @p code is at hand only around an interrupted instruction. */
static struct v8_return settle(const struct walk *walk, struct v8_return where,
                               const struct stack_copy *code, uint64_t pc)
{
    if (where.place != V8_RETURN_UNREACHED)
        return where;
    return walk->is_interrupted ? v8_return_foresee(walk->input->arch, code, pc) : in_frame;
}

/* Code without a frame has hidden its return address, but the frame pointer is its caller's. */
static enum runtime_step step_caller(struct v8_reader *reader, struct mixed_walk *mixed)
{
    struct v8_frame frame = v8_frame_read(&mixed->walk, true);
    if (!v8_frame_type(&mixed->walk))
        return end(&mixed->walk, STOP_NO_UNWIND_INFO);
    v8_isolate_add_without_code(find_isolate(reader, mixed), mixed, &frame);
    return leave(reader, mixed, in_frame);
}

static enum runtime_step step_builtin(struct v8_reader *reader, struct mixed_walk *mixed,
                                      const struct v8_builtin *builtin, uint64_t address)
{
    struct walk *walk = &mixed->walk;
    const struct image *image = binary_image(reader->process->binary);
    if (!image)
        return RUNTIME_STEP_NATIVE;
    struct stack_copy code = {.start = builtin->address,
                              .bytes = image_bytes_at(image, builtin->address)};
    struct v8_return where =
        settle(walk, v8_returns_find(&builtin->returns, address - code.start), &code, address);
    const struct arch *arch = walk->input->arch;
    site_id site =
        sites_find(walk->sites, arch, reader->process->binary, address, !walk->is_interrupted)
            ->site;
    vector_push(mixed->frames,
                (struct mixed_frame){.sp = walk->registers.values[arch->sp],
                                     .site = site,
                                     .flags = builtin->is_interpreter ? FRAME_INTERPRETER : 0});
    if (where.place == V8_RETURN_LOST && !builtin->runs_in_function)
        return step_caller(reader, mixed);
    struct v8_frame frame = v8_frame_read(walk, where.place == V8_RETURN_IN_FRAME);
    /* Until it has pushed the bytecode, the function has not begun. */
    if (builtin->runs_in_function && frame.bytecode)
        v8_isolate_add_interpreted(find_isolate(reader, mixed), mixed, &frame);
    return leave(reader, mixed, where);
}

static bool is_wasm_type(const struct v8_layout *layout, uint64_t type)
{
    return type && (type == layout->wasm_frame || type == layout->js_to_wasm_frame ||
                    type == layout->wasm_to_js_frame);
}

/* WebAssembly's code is outside the heap. Any other has been freed, or is not V8's at all. */
static enum runtime_step step_unknown_code(struct v8_reader *reader, struct mixed_walk *mixed)
{
    struct walk *walk = &mixed->walk;
    struct v8_return where = settle(walk, (struct v8_return){0}, &walk->input->code,
                                    walk->registers.values[walk->input->arch->pc]);
    uint64_t type = v8_frame_type(walk);
    bool has_frame = where.place == V8_RETURN_IN_FRAME;
    struct v8_frame frame = v8_frame_read(walk, where.place == V8_RETURN_IN_FRAME);
    if (type == reader->layout.wasm_frame || (has_frame && is_wasm_type(&reader->layout, type)))
        mixed_walk_add_stub(mixed, RUNTIME_V8, reader->wasm);
    else if (frame.is_of_function)
        v8_isolate_add_without_code(find_isolate(reader, mixed), mixed, &frame);
    else
        return RUNTIME_STEP_NATIVE;
    /* With the code at hand, that is a long loop, as no prologue or epilogue is near. */
    if (where.place == V8_RETURN_UNREACHED && walk->input->code.bytes.size)
        where.place = V8_RETURN_IN_FRAME;
    return leave(reader, mixed, where);
}

static enum runtime_step step_generated(struct v8_reader *reader, struct mixed_walk *mixed,
                                        uint64_t address, bool has_frame)
{
    struct walk *walk = &mixed->walk;
    /* WebAssembly calls JavaScript only through a wrapper, which has a frame of another type. */
    if (v8_frame_type(walk) == reader->layout.wasm_frame)
        return step_unknown_code(reader, mixed);
    struct v8_isolate *isolate = find_isolate(reader, mixed);
    struct v8_frame frame = v8_frame_read(walk, true);
    if (!walk->is_interrupted && v8_isolate_add_recent(isolate, mixed, &frame))
        return leave(reader, mixed, in_frame);
    const struct v8_code *code = v8_codes_find(
        &isolate->codes, address, walk->is_interrupted ? 0 : frame.closure, mixed->time_ns);
    if (!code)
        return step_unknown_code(reader, mixed);
    struct v8_return where =
        has_frame ? in_frame : v8_returns_find(&code->returns, address - code->start);
    if (where.place == V8_RETURN_UNREACHED) /* a regexp backtracks by computed jumps */
        where.place = V8_RETURN_IN_FRAME;
    frame = v8_frame_read(walk, where.place == V8_RETURN_IN_FRAME);
    if (code->kind == V8_CODE_REGEXP) {
        mixed_walk_add_stub(mixed, RUNTIME_V8, reader->regexp);
    } else if (code->kind != V8_CODE_OTHER) {
        v8_isolate_add_compiled(isolate, mixed, &frame, code);
    } else if (frame.bytecode) {
        v8_isolate_add_interpreted(isolate, mixed, &frame);
    } else if (where.place == V8_RETURN_IN_FRAME &&
               is_wasm_type(&reader->layout, v8_frame_type(walk))) {
        mixed_walk_add_stub(mixed, RUNTIME_V8, reader->wasm);
    } else {
        mixed_walk_add_native(mixed, 0);
    }
    return leave(reader, mixed, where);
}

static enum runtime_step step(void *state, struct mixed_walk *mixed)
{
    struct v8_reader *reader = state;
    const struct walk *walk = &mixed->walk;
    bool has_frame = reader->callee_built_frame;
    reader->callee_built_frame = false;
    uint64_t address = walk->registers.values[walk->input->arch->pc] - !walk->is_interrupted;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    if (mapping && mapping->binary == reader->process->binary &&
        !mapping->binary->image->has_symtab)
        v8_builtins_seek_list(&reader->builtins, walk->input->maps, v8_root_register(walk));
    const struct v8_builtin *builtin =
        mapping ? find_builtin(reader, mixed, mapping, &address) : NULL;
    if (builtin)
        return step_builtin(reader, mixed, builtin, address);
    bool is_generated = mapping ? binary_is_generated(mapping->binary) : reader->isolate != NULL;
    return is_generated ? step_generated(reader, mixed, address, has_frame) : RUNTIME_STEP_NATIVE;
}

static void finish(void *state, struct mixed_walk *mixed)
{
    struct v8_reader *reader = state;
    if (reader->isolate)
        v8_isolate_end_sample(MOVE(reader->isolate), mixed);
    reader->callee_built_frame = false;
}

static bool is_in(struct binary *binary)
{
    return v8_layout_is_in(binary_image(binary));
}

static managed_function_id name_stub(const struct runtime_process *process, const char *symbol)
{
    struct managed_function_name name = {.runtime = RUNTIME_V8, .symbol = symbol};
    return managed_functions_intern(process->functions, &name);
}

static void *create(const struct runtime_process *process, struct error **refusal)
{
    OWNED_MEMORY struct v8_reader *reader = NEW(struct v8_reader);
    *refusal = v8_layout_read(binary_image(process->binary), &reader->layout);
    if (*refusal)
        return NULL;
    reader->process = reader->builtins.process = process;
    reader->heap = (struct v8_heap){.layout = &reader->layout, .memory = process->memory};
    reader->regexp = name_stub(process, "(regexp)");
    reader->wasm = name_stub(process, "(wasm)");
    return MOVE(reader);
}

static void destroy(void *state)
{
    struct v8_reader *reader = state;
    destroy_isolates(reader);
    v8_builtins_deinit(&reader->builtins);
    free(reader);
}

const struct runtime_reader v8_reader = {.id = RUNTIME_V8,
                                         .is_in = is_in,
                                         .create = create,
                                         .destroy = destroy,
                                         .step = step,
                                         .finish = finish};
