#include "runtime/python_native.h"

#include "elf/exports.h"

/* A function that the eval loop jumps to at so many places is no callee, but a part of it. */
enum { MIN_ENTRIES_OF_PART = 3, MAX_JUMPS = 256 };
enum { TRAMPOLINE_FRAME_BYTES = 16 };

static const char plumbing[] =
    "_PyEval_EvalFrame* _PyEval_Vector* _PyEval_EvalCode* PyEval_EvalCode* PyEval_EvalFrame* "
    "_TAIL_CALL_* _PyFunction_Vectorcall* function_code_fastcall* call_function* do_call_core* "
    "PyObject_Call* _PyObject_Call* PyObject_Vectorcall* _PyObject_Vectorcall* "
    "_PyObject_FastCall* _PyObject_MakeTpCall* PyVectorcall_Call* _PyVectorcall_Call* "
    "_Py_CheckFunctionResult* object_vacall* callmethod* vectorcall_* method_vectorcall* "
    "cfunction_* wrapperdescr_call* wrap_* slot_* type_call* partial_call* partial_vectorcall* "
    "gen_send_ex* gen_send gen_iternext* _PyGen_Send PyGen_am_send PyIter_Send run_mod* "
    "run_eval_code_obj* pyrun_* PyRun_* _PyRun_* pymain_run_* pymain_main* Py_RunMain* "
    "Py_BytesMain thread_run* t_bootstrap* pythread_wrapper*";

static site_id site_at(const struct python_native *native, const struct walk *walk, uint64_t pc,
                       bool is_call)
{
    const struct mapping *mapping = maps_find(walk->input->maps, pc - is_call);
    if (!mapping || mapping->binary != native->binary)
        return 0;
    return sites_find(walk->sites, walk->input->arch, native->binary, pc - is_call + mapping->bias,
                      is_call)
        ->site;
}

site_id python_native_site(const struct python_native *native, const struct walk *walk)
{
    return site_at(native, walk, walk->registers.values[walk->input->arch->pc],
                   !walk->is_interrupted);
}

/* Where the bytes at @p offset would jump to, were they a far jump; or 0. */
static uint64_t jump_target(uint16_t machine, struct span code, size_t offset, uint64_t address)
{
    struct cursor cursor = cursor_over(span_from(code, offset));
    if (machine == EM_AARCH64) {
        uint32_t word = offset % 4 ? 0 : cursor_u32(&cursor);
        return word >> 26 == 5 ? address + offset + ((int32_t)(word << 6) >> 4) : 0;
    }
    uint8_t opcode = cursor_u8(&cursor);
    if (opcode != 0xe9 && (opcode != 0x0f || cursor_u8(&cursor) >> 4 != 8))
        return 0;
    int32_t distance = (int32_t)cursor_u32(&cursor);
    return cursor.failed ? 0 : address + (cursor.at - code.bytes) + distance;
}

/* Compilers move its rare paths into functions of their own, which a stripped file does not name.
 */
static void find_eval(struct python_native *native, const struct walk *walk)
{
    struct image *image = binary_image(native->binary);
    uint64_t start = image ? image_find_symbol(image, "_PyEval_EvalFrameDefault") : 0;
    const struct symbol *symbol = start ? binary_find_symbol(native->binary, start) : NULL;
    native->has_found_eval = true;
    if (!symbol)
        return;
    map_set(&native->kinds_by_function, start, PYTHON_EVAL);
    struct span code = span_slice(image_bytes_at(image, start), 0, symbol->size);
    SCOPED(map) struct map targets = {0}, entries = {0};
    for (size_t offset = 0; offset < code.size && targets.count < MAX_JUMPS; offset++) {
        uint64_t target = jump_target(image->machine, code, offset, start);
        if (!target || target - start < code.size || !image_code_segment(image, target) ||
            map_get(&targets, target))
            continue;
        map_set(&targets, target, true);
        site_id id =
            sites_find(walk->sites, walk->input->arch, native->binary, target, false)->site;
        uint64_t function = sites_get(walk->sites, id)->function;
        map_set(&entries, function, map_get(&entries, function) + 1);
        if (function && map_get(&entries, function) == MIN_ENTRIES_OF_PART)
            map_set(&native->kinds_by_function, function, PYTHON_EVAL);
    }
}

static enum python_native_kind kind_by_name(const struct symbol *symbol)
{
    if (!symbol)
        return PYTHON_NAMELESS;
    if (runtime_matches("_PyEval_EvalFrameDefault.cold* _PyEval_EvalFrameDefault.warm*",
                        symbol->name))
        return PYTHON_EVAL;
    return runtime_matches(plumbing, symbol->name) ? PYTHON_PLUMBING : PYTHON_WORK;
}

enum python_native_kind python_native_kind_of(struct python_native *native, const struct walk *walk,
                                              site_id id)
{
    const struct site *site = id ? sites_get(walk->sites, id) : NULL;
    if (!site || site->binary != native->binary)
        return PYTHON_FOREIGN;
    if (!native->has_found_eval)
        find_eval(native, walk);
    uint64_t function = site->function ? site->function : site->address;
    enum python_native_kind kind = map_get(&native->kinds_by_function, function);
    if (!kind) {
        kind = kind_by_name(binary_find_symbol(native->binary, site->address));
        map_set(&native->kinds_by_function, function, kind);
    }
    return kind;
}

/* One that was interrupted may be before or after its two words of frame. */
static bool find_frame_size(const struct python_native *native, const struct walk *walk,
                            uint64_t *size, uint64_t *return_address)
{
    const struct arch *arch = walk->input->arch;
    uint64_t sp = walk->registers.values[arch->sp];
    *size = arch->lr ? 0 : 8;
    bool has_address = arch->lr ? registers_get(&walk->registers, arch->lr, return_address)
                                : walk_read(walk, sp, return_address);
    if (!arch->lr && has_address && map_get(&native->trampoline_callers, *return_address))
        return true;
    uint64_t fp = walk->registers.values[arch->fp];
    if (arch->lr && fp != sp)
        return has_address && map_get(&native->trampoline_callers, *return_address);
    *size = TRAMPOLINE_FRAME_BYTES;
    return walk_read(walk, sp + 8, return_address) &&
           map_get(&native->trampoline_callers, *return_address);
}

/* Only a trampoline is generated code of two words of frame between Python and its eval loop. */
static bool is_between_python_and_eval(struct python_native *native, const struct mixed_walk *mixed,
                                       uint64_t *return_address)
{
    const struct walk *walk = &mixed->walk;
    const struct arch *arch = walk->input->arch;
    site_id callee = mixed->frames->count ? mixed->frames->items[mixed->frames->count - 1].site : 0;
    if (python_native_kind_of(native, walk, callee) != PYTHON_EVAL ||
        !walk_read(walk, walk->registers.values[arch->sp] + 8, return_address))
        return false;
    site_id caller = site_at(native, walk, *return_address & walk->address_mask, true);
    return caller && sites_could_be_caller(walk->sites, arch, caller);
}

bool python_native_pass_trampoline(struct python_native *native, struct mixed_walk *mixed)
{
    struct walk *walk = &mixed->walk;
    const struct arch *arch = walk->input->arch;
    const struct mapping *mapping = maps_find(walk->input->maps, walk->registers.values[arch->pc]);
    if (!mapping || !(binary_is_generated(mapping->binary) || mapping->binary->jit_frames))
        return false;
    uint64_t size = TRAMPOLINE_FRAME_BYTES, return_address, fp;
    if (walk->is_interrupted ? !find_frame_size(native, walk, &size, &return_address)
                             : !is_between_python_and_eval(native, mixed, &return_address))
        return false;
    map_set(&native->trampoline_callers, return_address, true);
    mixed_walk_add_native(mixed, FRAME_INTERPRETER);
    /* Some versions make a frame record, and others only align the stack. */
    uint64_t sp = walk->registers.values[arch->sp];
    if (registers_get(&walk->registers, arch->fp, &fp) && fp == sp && walk_read(walk, sp, &fp))
        registers_set(&walk->registers, arch->fp, fp);
    if (arch->lr)
        registers_forget(&walk->registers, arch->lr);
    walk_return(walk, return_address, sp + size);
    return true;
}

void python_native_deinit(struct python_native *native)
{
    map_deinit(&native->kinds_by_function);
    map_deinit(&native->trampoline_callers);
}
