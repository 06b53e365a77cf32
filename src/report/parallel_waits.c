#include "report/parallel_waits.h"

#include "base/text.h"
#include "probe/instructions.h"
#include "unwind/tables.h"

#include <fnmatch.h>

#define AT_OPENMP_BARRIER PARALLEL_WAIT_PREFIX "at an OpenMP barrier]"
#define FOR_OPENMP_LOCK PARALLEL_WAIT_PREFIX "for an OpenMP lock]"
#define AT_MPI_BARRIER PARALLEL_WAIT_PREFIX "at an MPI barrier]"

enum { MAX_JUMPS = 4 };

/* The indexes of a stack's path, which has the leaf first, from `inner` to `outer`. */
struct frame_run {
    size_t inner, outer;
};

static bool matches(const char *patterns, const char *text)
{
    return fnmatch(patterns, text, FNM_EXTMATCH) == 0;
}

static frame_id frame_at(const struct parallel_waits *waits, size_t index)
{
    return index < waits->path.count ? waits->profile->stacks.items[waits->path.items[index]].frame
                                     : 0;
}

static const struct function *function_at(const struct parallel_waits *waits, size_t index)
{
    return profile_function(waits->profile, frame_at(waits, index));
}

static const char *symbol_at(const struct parallel_waits *waits, size_t index)
{
    return profile_text(waits->profile, function_at(waits, index)->symbol);
}

static enum parallel_runtime runtime_at(const struct parallel_waits *waits, size_t index)
{
    return waits->runtimes.items[function_at(waits, index)->module];
}

static bool is_system_at(const struct parallel_waits *waits, size_t index)
{
    const struct module *module = profile_module(waits->profile, frame_at(waits, index));
    return module->kind == BINARY_KERNEL || module->kind == BINARY_VDSO ||
           matches("@(libc|libpthread|ld-musl)[.-]*",
                   text_file_name(profile_text(waits->profile, module->path)));
}

static bool run_has(const struct parallel_waits *waits, struct frame_run run, const char *patterns)
{
    for (size_t at = run.inner; at <= run.outer; at++)
        if (matches(patterns, symbol_at(waits, at)))
            return true;
    return false;
}

static void label_jumps(struct parallel_waits *waits, module_id module, struct tables *tables,
                        uint64_t start, const char *label, unsigned depth)
{
    uint64_t end = tables_function_end(tables, start);
    OWNED_VECTOR instruction_list code = {0};
    struct cfi_row row;
    if (depth > MAX_JUMPS || end <= start ||
        map_get(&waits->labels_by_start, map_key(module, start)) ||
        tables_find_row(tables, start, &row) != CFI_FOUND || row.function != start)
        return;
    map_set_pointer(&waits->labels_by_start, map_key(module, start), label);
    if (instructions_of(tables->binary->image,
                        &(struct symbol){.address = start, .size = end - start}, &code))
        vector_each (instruction, &code)
            if (instruction->kind == INSTRUCTION_JUMP && instruction->target - start >= end - start)
                label_jumps(waits, module, tables, instruction->target, label, depth + 1);
}

/* libgomp's entries jump to functions that have no names, so only its code tells which it was. */
static const char *label_by_code(struct parallel_waits *waits, const struct function *function)
{
    module_id module = function->module;
    struct binary *binary =
        map_get(&waits->surveyed_modules, module) ? NULL : names_binary(waits->names, module);
    map_set(&waits->surveyed_modules, module, true);
    struct image *image = binary ? binary_image(binary) : NULL;
    if (image && (image->machine == EM_X86_64 || image->machine == EM_AARCH64) &&
        !(waits->profile->modules.items[module].flags & MODULE_FILE_OFFSETS)) {
        OWNED(tables) struct tables *tables = tables_create(binary);
        vector_each (symbol, &binary_symbols(binary)->sorted) {
            if (matches("GOMP_@(barrier?(_cancel)|@(parallel|loop|sections)_end)?(@*)",
                        symbol->name))
                label_jumps(waits, module, tables, symbol->address, AT_OPENMP_BARRIER, 0);
            else if (matches("@(GOMP_critical_start|omp_set_lock)?(@*)", symbol->name))
                label_jumps(waits, module, tables, symbol->address, FOR_OPENMP_LOCK, 0);
        }
    }
    return map_get_pointer(&waits->labels_by_start, map_key(module, function->start));
}

/* @p run has the runtime's innermost frames, below which are only the system's. */
static const char *openmp_label(struct parallel_waits *waits, struct frame_run run)
{
    const char *entry = symbol_at(waits, run.outer), *leaf = symbol_at(waits, run.inner);
    bool calls_libc =
        run.inner &&
        profile_frame_kind(waits->profile, frame_at(waits, run.inner - 1)) != FRAME_KERNEL;
    if (calls_libc &&
        !matches("*@(yield|syscall|cond_|futex|gettime|mutex_)*", symbol_at(waits, run.inner - 1)))
        return NULL;
    if (run_has(waits, run, "*barrier*"))
        return AT_OPENMP_BARRIER;
    if (*leaf && !matches("*@(wait|yield|lock|pause)*", leaf))
        return NULL;
    if (run_has(waits, run,
                "@(GOMP_critical*_start|__kmpc_critical*|omp_set*_lock*|gomp_mutex_lock_slow)"))
        return run.inner < run.outer || !matches("@(GOMP|omp)_*", entry) ? FOR_OPENMP_LOCK : NULL;
    /* Between regions a worker waits in its pool, and the first thread at a region's end. */
    bool is_worker = matches("?(__pthread_)start?(_thread)", symbol_at(waits, run.outer + 1)) ||
                     (!*symbol_at(waits, run.outer + 1) && is_system_at(waits, run.outer + 1));
    if (is_worker ||
        matches("@(GOMP_parallel*|GOMP_*_end|__kmpc_fork_call|__kmpc_?(end_)reduce)", entry))
        return run.inner < run.outer && !run_has(waits, run, "__kmp_@(fork_call|invoke_microtask)")
                   ? AT_OPENMP_BARRIER
                   : NULL;
    return *entry ? NULL : label_by_code(waits, function_at(waits, run.outer));
}

/* @p run begins at the leaf, and ends at the program's call. The caller frees the label. */
static char *mpi_label(const struct parallel_waits *waits, struct frame_run run)
{
    const char *call = symbol_at(waits, run.outer);
    call += *call == 'P';
    if (strcmp(call, "MPI_Barrier") == 0)
        return string_copy(AT_MPI_BARRIER);
    bool blocks = matches("MPI_@(Wait*|Recv|?(S)[sS]end|Sendrecv*|?(M)[pP]robe|Bcast|All*(reduce|"
                          "gather|toall)?([vw])|"
                          "Reduce?(_scatter*)|@(Gather|Scatter)?(v)|Scan|Exscan|Win_fence)",
                          call);
    /* Moving and combining data is work. */
    bool works = run_has(
        waits, run, "*@(memcpy|memmove|process_vm_|_pack|_unpack|ompi_op_|MPIR_Reduce_local)*");
    return blocks && !works && run.outer ? string_format(PARALLEL_WAIT_PREFIX "in %s]", call)
                                         : NULL;
}

/* The frames of @p run give way to the label, but for an entry that has a name. */
static stack_id relabel(struct parallel_waits *waits, struct frame_run run, const char *label,
                        bool is_blocked)
{
    struct profile *profile = waits->profile;
    stack_id entry = waits->path.items[run.outer];
    stack_id stack = *symbol_at(waits, run.outer) ? entry : profile->stacks.items[entry].caller;
    const char *module = runtime_at(waits, run.outer) == PARALLEL_MPI ? "[mpi]" : "[openmp]";
    struct function function = {
        .module = row_set_intern(&profile->modules,
                                 (struct module){.path = profile_intern(profile, module)})};
    function.symbol = profile_intern(profile, label);
    struct frame frame = {.function = row_set_intern(&profile->functions, function)};
    stack = profile_intern_stack(
        profile, (struct stack){.caller = stack, .frame = row_set_intern(&profile->frames, frame)});
    for (size_t at = is_blocked ? run.inner : 0; at > 0; at--)
        stack = profile_intern_stack(
            profile, (struct stack){.caller = stack, .frame = frame_at(waits, at - 1)});
    return stack;
}

static stack_id shape(struct parallel_waits *waits, stack_id stack, bool is_blocked)
{
    waits->path.count = 0;
    for (stack_id id = stack; id; id = waits->profile->stacks.items[id].caller)
        vector_push(&waits->path, id);
    struct frame_run run = {0};
    while (run.inner < waits->path.count && is_system_at(waits, run.inner))
        run.inner++;
    if (runtime_at(waits, run.inner) == PARALLEL_OPENMP) {
        for (run.outer = run.inner; runtime_at(waits, run.outer + 1) == PARALLEL_OPENMP;)
            run.outer++;
        const char *label = openmp_label(waits, run);
        return label ? relabel(waits, run, label, is_blocked) : stack;
    }
    for (run.outer = waits->path.count; run.outer-- > run.inner;) {
        if (runtime_at(waits, run.outer) != PARALLEL_MPI ||
            !matches("?(P)MPI_*[a-z]*", symbol_at(waits, run.outer)))
            continue;
        OWNED_MEMORY char *label = mpi_label(waits, (struct frame_run){.outer = run.outer});
        return label ? relabel(waits, run, label, is_blocked) : stack;
    }
    return stack;
}

stack_id parallel_waits_shape(struct parallel_waits *waits, stack_id stack, bool is_blocked)
{
    const struct profile *profile = waits->profile;
    while (UNLIKELY(waits->runtimes.count < profile->modules.count)) {
        enum parallel_runtime runtime = parallel_runtime_of(
            profile_text(profile, profile->modules.items[waits->runtimes.count].path));
        vector_push(&waits->runtimes, runtime);
        waits->has_runtime |= runtime != PARALLEL_NONE;
    }
    if (LIKELY(!waits->has_runtime) || !stack)
        return stack;
    uint64_t key = map_key(is_blocked, stack);
    if (!map_get(&waits->shown_stacks, key))
        map_set(&waits->shown_stacks, key, shape(waits, stack, is_blocked));
    return map_get(&waits->shown_stacks, key);
}

void parallel_waits_deinit(struct parallel_waits *waits)
{
    vector_free(&waits->runtimes);
    map_deinit(&waits->shown_stacks);
    map_deinit(&waits->labels_by_start);
    map_deinit(&waits->surveyed_modules);
    vector_free(&waits->path);
}
