#include "unwind/arch/infer.h"

#include "base/map.h"
#include "unwind/art_code.h"

/* Bounds on the work for one search, and on the searches for one site. */
enum { MAX_STEPS = 4096, MAX_WAITING = 256, MAX_CALLS_TRIED = 4 };
enum { LONGEST_ENTRY_CODE = 48, LONGEST_THREAD_EXIT = 4 };

struct code {
    const struct arch *arch;
    const struct decoder *decoder;
    struct tables *tables;
    const struct image *image;
    struct code_range bounds; /* a path that leaves them is lost */
};

/* Visits each instruction that can be reached, once. Paths that cross a call come last. */
struct search {
    const struct code *code;
    struct path path;
    bool has_path;
    VECTOR(struct path) waiting, after_calls;
    size_t calls_crossed;
    struct map visited;
    bool is_closed; /* so far, every path has only led back into another */
};

static struct path path_from(const struct code *code, uint64_t position)
{
    return (struct path){.position = position, .effects = effects_none(code->arch)};
}

static struct search search_from(const struct code *code, uint64_t position)
{
    return (struct search){
        .code = code, .path = path_from(code, position), .has_path = true, .is_closed = true};
}

static void search_deinit(struct search *search)
{
    vector_free(&search->waiting);
    vector_free(&search->after_calls);
    map_deinit(&search->visited);
}

static bool take_next_path(struct search *search)
{
    const struct code *code = search->code;
    if (search->waiting.count) {
        search->path = search->waiting.items[--search->waiting.count];
        return true;
    }
    while (search->calls_crossed < search->after_calls.count) {
        search->path = search->after_calls.items[search->calls_crossed++];
        if (!code->decoder->is_data || !code->decoder->is_data(code->image, search->path.position))
            return true;
    }
    return false;
}

static void fork_path(struct search *search, uint64_t position, uint8_t assumed)
{
    if (search->waiting.count == MAX_WAITING) {
        search->is_closed = false;
        return;
    }
    struct path other = search->path;
    other.position = position;
    other.assumed = assumed;
    vector_push(&search->waiting, other);
}

/* Go on until a path ends in a call or leaves the function. FLOW_LOST when there are no more. */
static enum flow_kind search_next(struct search *search)
{
    struct path *path = &search->path;
    while (search->visited.count < MAX_STEPS) {
        if (!search->has_path && !take_next_path(search))
            return FLOW_LOST;
        uint64_t key = path->position << 5 | path->assumed;
        search->has_path = false;
        if (map_get(&search->visited, key))
            continue;
        map_set(&search->visited, key, 1);
        struct flow flow = {.kind = FLOW_LOST};
        if (path->position >= search->code->bounds.start &&
            path->position < search->code->bounds.end &&
            image_code_segment(search->code->image, path->position))
            flow = search->code->decoder->step(search->code->image, path);
        if (flow.kind == FLOW_CALL || flow.kind == FLOW_RETURN || flow.kind == FLOW_INDIRECT) {
            search->is_closed = false;
            return flow.kind;
        }
        search->has_path = flow.kind != FLOW_LOST;
        search->is_closed &= search->has_path;
        if (flow.kind == FLOW_JUMP)
            path->position = flow.target;
        else if (flow.kind == FLOW_BRANCH)
            fork_path(search, flow.target, path->assumed);
        else if (flow.kind == FLOW_FORK)
            fork_path(search, path->position, opposite_assumption(path->assumed));
    }
    search->is_closed = false;
    return FLOW_LOST;
}

static void cross_call(struct search *search)
{
    effects_call(&search->path.effects);
    if (search->after_calls.count < MAX_WAITING)
        vector_push(&search->after_calls, search->path);
}

/* No switch follows an epilogue, so a jump through a register after one is a tail call. */
static bool row_by_leaving(const struct search *search, enum flow_kind kind, struct cfi_row *row)
{
    const struct effects *effects = &search->path.effects;
    struct value sp = effects->registers[effects->arch->sp];
    bool has_left = kind == FLOW_RETURN || (kind == FLOW_INDIRECT && sp.offset > 0);
    return has_left && effects_row_before_return(effects, row);
}

static bool row_by_epilogue(const struct code *code, uint64_t position, bool is_after_call,
                            struct cfi_row *row)
{
    SCOPED(search) struct search search = search_from(code, position);
    search.has_path = !is_after_call;
    if (is_after_call)
        cross_call(&search);
    for (enum flow_kind kind; (kind = search_next(&search));) {
        if (kind == FLOW_CALL)
            cross_call(&search);
        else if (row_by_leaving(&search, kind, row))
            return true;
    }
    return false;
}

/* The nearest prologue is the function's own if the code leads from it to the call. */
static bool row_by_prologue(const struct code *code, uint64_t after_call, struct cfi_row *row)
{
    uint64_t start = code->decoder->find_prologue(code->arch, code->image, after_call);
    if (!start)
        return false;
    SCOPED(search) struct search search = search_from(code, start);
    for (enum flow_kind kind; (kind = search_next(&search));) {
        if (kind == FLOW_CALL && search.path.position == after_call)
            return effects_row_after_entry(&search.path.effects, row);
        if (kind == FLOW_CALL)
            cross_call(&search);
    }
    return false;
}

static void describe_root(const struct arch *arch, struct cfi_row *row)
{
    *row = (struct cfi_row){.return_register = arch->lr};
    row->registers[arch->lr].how = CFI_UNDEFINED;
}

/*
 * Entry code makes a call without saving the link register. A library's entry point, which can be
 * any function, does not. It ends at its second call: that of abort, or of ld.so's _dl_init.
 */
static bool is_entry_code(const struct code *code, uint64_t address)
{
    if (address - (code->image->entry & ~UINT64_C(1)) >= 4 * LONGEST_ENTRY_CODE)
        return false;
    struct path path = path_from(code, code->image->entry);
    unsigned calls = 0;
    for (unsigned i = 0; i < LONGEST_ENTRY_CODE && calls < 2; i++) {
        enum flow_kind kind = code->decoder->step(code->image, &path).kind;
        if (effects_save_slot(&path.effects, code->arch->lr).kind)
            return false;
        calls += kind == FLOW_CALL;
        if (calls && address < (path.position & ~UINT64_C(1)))
            return true;
        if (kind == FLOW_LOST || kind == FLOW_JUMP || kind == FLOW_RETURN || kind == FLOW_INDIRECT)
            return false;
    }
    return false;
}

/* In clone, the new thread calls its function and then exits. */
static bool exits_thread(const struct code *code, uint64_t position)
{
    const struct decoder *decoder = code->decoder;
    struct path path = path_from(code, position);
    enum flow_kind kind = FLOW_NEXT;
    for (unsigned i = 0; i < LONGEST_THREAD_EXIT && kind == FLOW_NEXT; i++)
        kind = decoder->step(code->image, &path).kind;
    return kind == FLOW_SYSTEM_CALL &&
           value_equals(path.effects.registers[decoder->system_call_register],
                        value_constant(decoder->exit_number));
}

/* Within the frame: the tables of glibc's lazy binder on aarch64 leave out what the PLT pushed. */
static bool saves_return_address(const struct cfi_row *row)
{
    const struct cfi_rule *rule = &row->registers[row->return_register];
    return rule->how != CFI_SAME && (rule->how != CFI_AT_OFFSET || rule->offset < 0);
}

static bool row_by_call_table(const struct code *code, uint64_t address, struct cfi_row *row)
{
    return code->decoder->find_call_row &&
           code->decoder->find_call_row(code->arch, code->image, address, row) &&
           saves_return_address(row);
}

static bool row_at_call(const struct code *code, uint64_t after_call, struct cfi_row *row)
{
    uint64_t address = (after_call & ~UINT64_C(1)) - 1;
    if ((tables_find_row(code->tables, address, row) == CFI_FOUND && saves_return_address(row)) ||
        row_by_call_table(code, address, row))
        return true;
    struct cfi_row by_epilogue;
    bool has_prologue = row_by_prologue(code, after_call, row);
    if (!has_prologue && exits_thread(code, after_call)) {
        describe_root(code->arch, row);
        return true;
    }
    if (!row_by_epilogue(code, after_call, true, &by_epilogue))
        return has_prologue;
    /* Either can be misled: by data that looks like a push, or by a call that never returns. */
    if (has_prologue && row->cfa.base == by_epilogue.cfa.base)
        return row->cfa.offset == by_epilogue.cfa.offset;
    if (!has_prologue || by_epilogue.cfa.base != code->arch->sp)
        *row = by_epilogue;
    return true;
}

static bool row_by_call(struct search *search, struct cfi_row *row)
{
    struct effects *effects = &search->path.effects;
    if (!row_at_call(search->code, search->path.position, row))
        return false;
    if (row->registers[row->return_register].how == CFI_UNDEFINED)
        return !effects_save_slot(effects, effects->arch->lr).kind;
    effects_apply_row(effects, row);
    return effects_row_before_return(effects, row);
}

static bool row_by_path(const struct code *code, const struct path *path, struct cfi_row *row)
{
    uint64_t position = path->position;
    SCOPED(search) struct search search = search_from(code, position);
    search.path = *path;
    unsigned calls = 0;
    for (enum flow_kind kind; calls < MAX_CALLS_TRIED && (kind = search_next(&search));) {
        calls += kind == FLOW_CALL;
        if (kind == FLOW_CALL ? row_by_call(&search, row) : row_by_leaving(&search, kind, row))
            return true;
    }
    /* An endless loop has no epilogue, and no prologue either unless it moves the stack pointer. */
    uint8_t sp = code->arch->sp;
    return search.is_closed && code->decoder->find_call_row &&
           value_equals(search.path.effects.registers[sp],
                        (struct value){.kind = VALUE_SUM, .base = sp}) &&
           code->decoder->find_call_row(code->arch, code->image, position & ~UINT64_C(1), row);
}

enum inference { NOT_INFERRED, INFERRED, DEPENDS_ON_FLAGS };

/* Within a conditional epilogue the frame depends on the flags, which no sample has. */
static enum inference row_at_interruption(const struct code *code, uint64_t position,
                                          struct cfi_row *row)
{
    struct path path = path_from(code, position);
    if (code->decoder->resume)
        code->decoder->resume(code->image, &path);
    struct path forked = path;
    if (code->decoder->step(code->image, &forked).kind != FLOW_FORK)
        return row_by_path(code, &path, row) ? INFERRED : NOT_INFERRED;
    struct cfi_row other;
    bool has_row = row_by_path(code, &forked, row);
    forked.assumed = opposite_assumption(forked.assumed);
    if (!row_by_path(code, &forked, has_row ? &other : row))
        return has_row ? INFERRED : NOT_INFERRED;
    return has_row && row->cfa.base == other.cfa.base && row->cfa.offset != other.cfa.offset
               ? DEPENDS_ON_FLAGS
               : INFERRED;
}

enum cfi_result infer_row(const struct arch *arch, const struct decoder *decoder,
                          struct tables *tables, uint64_t address, bool is_call,
                          struct cfi_row *row)
{
    struct code code = {.arch = arch,
                        .decoder = decoder,
                        .tables = tables,
                        .image = tables->binary->image,
                        .bounds = {.end = UINT64_MAX}};
    enum cfi_result result = tables_find_row(tables, address, row);
    bool is_found = result == CFI_FOUND;
    if (is_found &&
        (row->is_signal_frame || row->registers[row->return_register].how == CFI_UNDEFINED ||
         (is_call && saves_return_address(row))))
        return result;

    /* The tables of ART's interpreters are written by hand, and only they have the dex pc. */
    struct cfi_rule dex_pc;
    if (is_found && art_code_find_dex_pc(row, &dex_pc))
        return result;

    struct cfi_row inferred;
    uint64_t position = decoder->locate(code.image, address, is_call);
    enum inference inference = INFERRED;
    if (is_entry_code(&code, address))
        describe_root(arch, &inferred);
    else if (!position || (is_call && !row_at_call(&code, position, &inferred)))
        inference = NOT_INFERRED;
    else if (!is_call)
        inference = row_at_interruption(&code, position, &inferred);
    if (inference != INFERRED)
        return inference == NOT_INFERRED ? result : CFI_ABSENT;
    inferred.function = is_found ? row->function : 0;
    *row = inferred;
    return CFI_FOUND;
}

bool infer_row_within(const struct arch *arch, const struct decoder *decoder, struct tables *tables,
                      struct code_range function, uint64_t address, bool is_call,
                      struct cfi_row *row)
{
    struct code code = {.arch = arch,
                        .decoder = decoder,
                        .tables = tables,
                        .image = tables->binary->image,
                        .bounds = function};
    uint64_t position = decoder->locate(code.image, address, is_call);
    return position && row_by_epilogue(&code, position, is_call, row);
}
