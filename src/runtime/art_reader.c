/*
 * All of ART's code has unwind tables: its own and an OAT file's are in those files, and the JIT's
 * are in memory. So only the JIT's frames take a step here, and the others are named afterwards.
 */
#include "runtime/art_reader.h"

#include "binary/debug_info.h"
#include "elf/exports.h"
#include "runtime/art_jit.h"
#include "runtime/art_methods.h"
#include "runtime/art_stack.h"
#include "unwind/art_code.h"

#define JIT_DESCRIPTOR "__jit_debug_descriptor"
#define DEX_DESCRIPTOR "__dex_debug_descriptor"

/* The interpreter that is written in C++ is called through a few instructions of assembly. */
enum { SWITCH_WRAPPER_BYTES = 32 };

struct interpreted_frame {
    size_t position; /* of the interpreter's native frame */
    struct art_position method;
};

struct known_binary {
    enum art_code code; /* 0 until known */
    struct debug_info *debug_info;
};

struct art_reader {
    const struct runtime_process *process;
    struct art_jit jit;
    struct art_methods methods;
    VECTOR(struct known_binary) binaries; /* by their id */

    /* Of the sample in hand. */
    VECTOR(struct interpreted_frame) interpreted;
    mixed_frame_list merged;
    VECTOR(struct art_frame) shown; /* one for each of `merged` */
    source_frame_list source;
};

static bool is_in(struct binary *binary)
{
    return image_find_export(binary->image, DEX_DESCRIPTOR) &&
           image_find_export(binary->image, JIT_DESCRIPTOR);
}

static void destroy(void *state)
{
    struct art_reader *art = state;
    art_jit_deinit(&art->jit);
    art_methods_deinit(&art->methods);
    vector_each (known, &art->binaries)
        debug_info_destroy(known->debug_info);
    vector_free(&art->binaries);
    vector_free(&art->interpreted);
    vector_free(&art->merged);
    vector_free(&art->shown);
    vector_free(&art->source);
    free(art);
}

static void *create(const struct runtime_process *process, struct error **refusal)
{
    struct art_reader *art = NEW(struct art_reader);
    struct image *image = process->binary->image;
    art->process = process;
    art_jit_init(&art->jit, process->memory, process->arch,
                 image_find_export(image, JIT_DESCRIPTOR) + process->load_bias);
    art_methods_init(&art->methods, process,
                     image_find_export(image, DEX_DESCRIPTOR) + process->load_bias);
    if (art_entries_are_known(&art->jit.files) && art_entries_are_known(&art->methods.dex_files)) {
        art_entries_follow(&art->jit.files, process->memory->sample_ns);
        art_entries_follow(&art->methods.dex_files, process->memory->sample_ns);
        return art;
    }
    /* Until the loader has mapped ART's data, there is something else or nothing. */
    char magic[7];
    if (process_memory_read(process->memory,
                            art->jit.files.descriptor + 8 + 2 * (size_t)process->arch->word_size,
                            magic, sizeof magic) &&
        memcmp(magic, "Android", sizeof magic) == 0 && !art_entries_are_known(&art->jit.files))
        *refusal = error_new("it lists its code in a form that this Sonde does not know");
    destroy(art);
    return NULL;
}

static uint32_t line_at(struct art_reader *art, struct debug_info *debug_info, uint64_t address)
{
    if (!debug_info)
        return 0;
    debug_info_find(debug_info, address, true, &art->source);
    return art->source.count ? art->source.items[art->source.count - 1].line : 0;
}

static enum runtime_step step_jit(struct art_reader *art, struct mixed_walk *mixed,
                                  const struct binary *binary, uint64_t address)
{
    struct art_jit_code code = {0};
    if (art_jit_find(&art->jit, address, mixed->time_ns, &code)) {
        managed_function_id function =
            art_methods_find_symbol(&art->methods, code.symbol, ART_JIT_MODULE, mixed->time_ns);
        mixed_walk_add(mixed, RUNTIME_ART, function, line_at(art, code.debug_info, address), 0);
    } else if (art_code_is_jit_cache(binary)) {
        mixed_walk_add(mixed, RUNTIME_ART, 0, 0, 0);
    } else {
        return RUNTIME_STEP_NATIVE;
    }
    struct cfi_row row;
    if (code.frames && cfi_find_row(code.frames, address, &row) == CFI_FOUND)
        return walk_by_row(&mixed->walk, &row) ? RUNTIME_STEP_STEPPED : RUNTIME_STEP_ENDED;
    mixed->walk.stop = STOP_NO_UNWIND_INFO;
    return RUNTIME_STEP_ENDED;
}

/* The mark stays for an interpreter's last instructions, where the register is the caller's again.
 */
static bool find_dex_pc(const struct walk *walk, const struct cfi_row *row, uint64_t *dex_pc)
{
    struct cfi_rule rule;
    if (!art_code_find_dex_pc(row, &rule) || row->registers[rule.base].how == CFI_SAME)
        return false;
    *dex_pc = registers_get(&walk->registers, rule.base, dex_pc) ? *dex_pc + rule.offset : 0;
    return true;
}

static void note_interpreter(struct art_reader *art, const struct mixed_walk *mixed,
                             uint64_t elf_address)
{
    const struct walk *walk = &mixed->walk;
    const struct arch *arch = walk->input->arch;
    site_id site =
        sites_find(walk->sites, arch, art->process->binary, elf_address, !walk->is_interrupted)
            ->site;
    const struct cfi_row *row = sites_row(walk->sites, arch, site);
    uint64_t dex_pc;
    if (!row || !find_dex_pc(walk, row, &dex_pc))
        return;
    struct art_position method = art_methods_find_bytecode(&art->methods, dex_pc, mixed->time_ns);
    /* That interpreter shows the method's first instruction, wherever it is in it. */
    if (method.is_at_start && elf_address - row->function < SWITCH_WRAPPER_BYTES)
        method.line = 0;
    vector_push(&art->interpreted, (struct interpreted_frame){mixed->frames->count, method});
}

static enum runtime_step step(void *state, struct mixed_walk *mixed)
{
    struct art_reader *art = state;
    const struct walk *walk = &mixed->walk;
    uint64_t address = walk->registers.values[walk->input->arch->pc] - !walk->is_interrupted;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    if (mapping && mapping->binary == art->process->binary)
        note_interpreter(art, mixed, address + mapping->bias);
    return mapping && !mapping->binary->image ? step_jit(art, mixed, mapping->binary, address)
                                              : RUNTIME_STEP_NATIVE;
}

static const struct known_binary *judge_binary(struct art_reader *art, struct binary *binary)
{
    struct known_binary *known = vector_at(&art->binaries, binary->id);
    if (known->code)
        return known;
    known->code = binary == art->process->binary ? ART_ITSELF
                  : art_code_is_oat(binary)      ? ART_AHEAD_OF_TIME
                                                 : ART_NATIVE;
    if (known->code == ART_AHEAD_OF_TIME && image_has_section(binary->image, ".debug_info"))
        known->debug_info = debug_info_create(binary);
    return known;
}

/* A method of an OAT file becomes a managed frame. */
static struct art_frame judge_native(struct art_reader *art, const struct mixed_walk *mixed,
                                     struct mixed_frame *frame)
{
    const struct site *site = sites_get(mixed->walk.sites, frame->site);
    const struct known_binary *known = judge_binary(art, site->binary);
    const struct symbol *symbol =
        known->code == ART_NATIVE ? NULL : binary_find_symbol(site->binary, site->address);
    if (!symbol)
        return (struct art_frame){.code = known->code == ART_ITSELF ? ART_ITSELF : ART_NATIVE};
    if (known->code == ART_ITSELF || !strchr(symbol->name, '.'))
        return (struct art_frame){.code = ART_ITSELF,
                                  .is_jni_trampoline = art_is_jni_trampoline(symbol->name)};
    *frame =
        (struct mixed_frame){.sp = frame->sp,
                             .function = art_methods_find_symbol(
                                 &art->methods, symbol->name, site->binary->path, mixed->time_ns),
                             .line = line_at(art, known->debug_info, site->address),
                             .runtime = RUNTIME_ART};
    return (struct art_frame){.id = frame->function, .code = ART_AHEAD_OF_TIME};
}

static struct art_frame judge_managed(const struct art_reader *art, const struct mixed_frame *frame)
{
    if (frame->runtime != RUNTIME_ART)
        return (struct art_frame){.code = ART_NATIVE};
    const struct managed_functions *functions = art->process->functions;
    const struct managed_function *function =
        frame->function ? managed_functions_get(functions, frame->function) : NULL;
    if (!function || function->module)
        return (struct art_frame){.id = frame->function, .code = ART_JIT};
    const char *stub = strings_get(&functions->strings, function->symbol);
    return (struct art_frame){.code = ART_ITSELF, .is_jni_trampoline = art_is_jni_trampoline(stub)};
}

static void finish(void *state, struct mixed_walk *mixed)
{
    struct art_reader *art = state;
    art->merged.count = art->shown.count = 0;
    size_t next = 0;
    for (size_t position = 0; position < mixed->frames->count; position++) {
        struct mixed_frame frame = mixed->frames->items[position];
        vector_push(&art->shown,
                    frame.runtime ? judge_managed(art, &frame) : judge_native(art, mixed, &frame));
        vector_push(&art->merged, frame);
        if (next == art->interpreted.count || art->interpreted.items[next].position != position)
            continue;
        struct art_position method = art->interpreted.items[next++].method;
        vector_push(&art->shown,
                    (struct art_frame){.id = method.function, .code = ART_INTERPRETED});
        vector_push(&art->merged, (struct mixed_frame){.sp = frame.sp,
                                                       .function = method.function,
                                                       .line = method.line,
                                                       .runtime = RUNTIME_ART});
    }
    art->interpreted.count = mixed->frames->count = 0;
    art_stack_hide(art->shown.items, art->shown.count);
    for (size_t i = 0; i < art->merged.count; i++) {
        art->merged.items[i].flags |= art->shown.items[i].is_hidden ? FRAME_INTERPRETER : 0;
        vector_push(mixed->frames, art->merged.items[i]);
    }
}

const struct runtime_reader art_reader = {
    .id = RUNTIME_ART,
    .is_in = is_in,
    .create = create,
    .destroy = destroy,
    .starts_early = true,
    .step = step,
    .finish = finish,
};
