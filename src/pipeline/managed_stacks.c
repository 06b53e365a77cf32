#include "pipeline/managed_stacks.h"

#include "base/clock.h"
#include "base/file.h"
#include "perf/lease.h"
#include "runtime/readers.h"
#include "unwind/arch_table.h"
#include "unwind/unwind.h"

#include <errno.h>

/* No runtime has this id, so its bit can say that a binary has been examined. */
enum { EXAMINED = 1 << RUNTIME_UNKNOWN };
enum { MAX_MIXED_THREADS = 1 << 16 };

struct reader_state {
    const struct runtime_reader *reader;
    struct runtime_process process;
    void *state; /* NULL until the runtime has started */
    bool was_refused;
    uint64_t tried_ns;
};

struct managed_process {
    struct process_runtimes base;
    struct reader_state readers[RUNTIME_COUNT];
    struct map mixed_threads; /* those that have been seen in generated code */
};

/* Go has no reader: all that it needs is in its binary. */
static void note_unknown_go(struct profile *profile, struct binary *binary)
{
    if (!image_has_section(binary->image, ".go.buildinfo") ||
        binary_go_table(binary)->function_count)
        return;
    OWNED_MEMORY char *text = string_format(
        "%s is in Go, but its function table is not one of Go 1.18 to 1.26: stacks and names come "
        "from its DWARF and symbols alone",
        binary->path);
    profile_add_note(profile, "runtime", text);
}

void managed_stacks_note_binary(struct managed_stacks *stacks, struct process *process,
                                struct binary *binary)
{
    uint32_t *runtimes = vector_at(&stacks->runtimes_by_binary, binary->id);
    if (!*runtimes && binary->kind == BINARY_FILE && binary_image(binary)) {
        note_unknown_go(stacks->profile, binary);
        for (const struct runtime_reader *const *reader = runtime_readers; *reader; reader++)
            *runtimes |= (uint32_t)(*reader)->is_in(binary) << (*reader)->id;
    }
    *runtimes |= EXAMINED;
    process->runtime_ids |= *runtimes & ~EXAMINED;
}

static void destroy_states(struct process_runtimes *base)
{
    struct managed_process *managed = (struct managed_process *)base;
    for (struct reader_state *at = managed->readers; at < managed->readers + RUNTIME_COUNT; at++)
        if (at->state)
            at->reader->destroy(at->state);
    map_deinit(&managed->mixed_threads);
    free(managed);
}

static struct error *explain_forbidden_memory(void)
{
    uint64_t scope = file_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    if (scope)
        return error_new("its memory may not be read, as kernel.yama.ptrace_scope is %d; launch it "
                         "from Sonde, set that to 0, or give Sonde CAP_SYS_PTRACE",
                         (int)scope);
    return error_new("its memory may not be read, as it is another user's or is not dumpable; run "
                     "Sonde as that user, or give it CAP_SYS_PTRACE");
}

static void note_refusal(struct managed_stacks *stacks, enum runtime_id id, const char *cause)
{
    OWNED_MEMORY char *text =
        string_format("a %s process has only native frames: %s", runtime_get(id)->title, cause);
    profile_add_note(stacks->profile, "runtime", text);
}

static void create_state(struct managed_stacks *stacks, struct process *process,
                         const struct arch *arch, struct reader_state *known)
{
    enum runtime_id id = known->reader->id;
    struct process_memory *memory = &process->memory->memory;
    OWNED(error) struct error *refusal = NULL;
    known->tried_ns = monotonic_ns();
    /* A page from the last try could make this one fail, and with it all samples that wait. */
    process_memory_refresh(memory);
    maps_each (mapping, &process->maps) {
        if (known->state || refusal ||
            !(*vector_at(&stacks->runtimes_by_binary, mapping->binary->id) >> id & 1))
            continue;
        known->process = (struct runtime_process){.pid = process->pid,
                                                  .arch = arch,
                                                  .binary = mapping->binary,
                                                  .load_bias = -mapping->bias,
                                                  .memory = memory,
                                                  .gate = process->memory->gate,
                                                  .functions = &stacks->registry->managed};
        (void)process_memory_number(memory, mapping->start, 1);
        if (memory->error == EPERM)
            refusal = explain_forbidden_memory();
        else if (binary_image(mapping->binary))
            known->state = known->reader->create(&known->process, &refusal);
    }
    known->was_refused = refusal;
    /* What could not be read of a process that is gone says nothing of its version. */
    if (refusal && memory->error != ESRCH)
        note_refusal(stacks, id, refusal->message);
}

static struct reader_state *state_of(struct process *process, const struct runtime_reader *reader)
{
    if (!process->runtimes) {
        process->runtimes = &NEW(struct managed_process)->base;
        process->runtimes->destroy = destroy_states;
    }
    struct reader_state *known =
        &((struct managed_process *)process->runtimes)->readers[reader->id];
    known->reader = reader;
    return known;
}

void managed_stacks_meet(struct managed_stacks *stacks, struct process *process)
{
    const struct arch *arch = arch_of_process(stacks->kernel_machine, process->word_size == 4);
    for (const struct runtime_reader *const *reader = runtime_readers; arch && *reader; reader++) {
        struct reader_state *known = state_of(process, *reader);
        if ((*reader)->starts_early && process->runtime_ids >> (*reader)->id & 1 &&
            !known->tried_ns)
            create_state(stacks, process, arch, known);
    }
}

bool managed_stacks_hold_code(const struct process *process, uint64_t address)
{
    const struct managed_process *managed = (const struct managed_process *)process->runtimes;
    for (size_t id = 0; managed && id < RUNTIME_COUNT; id++) {
        const struct reader_state *known = &managed->readers[id];
        if (known->state && known->reader->holds_code &&
            known->reader->holds_code(known->state, address))
            return true;
    }
    return false;
}

struct active_readers {
    struct reader_state *items[RUNTIME_COUNT];
    size_t count;
};

/* Those of the process's runtimes that can be read. */
static struct active_readers find_readers(struct managed_stacks *stacks, struct process *process,
                                          const struct arch *arch)
{
    struct active_readers readers = {0};
    for (const struct runtime_reader *const *reader = runtime_readers; *reader; reader++) {
        struct reader_state *known = state_of(process, *reader);
        /* Samples from before the last try would find the same memory. */
        if (process->runtime_ids >> (*reader)->id & 1 && !known->state && !known->was_refused &&
            known->tried_ns <= process->memory->memory.sample_ns)
            create_state(stacks, process, arch, known);
        if (known->state)
            readers.items[readers.count++] = known;
    }
    return readers;
}

static bool take_step(struct managed_stacks *stacks, const struct active_readers *readers,
                      struct mixed_walk *mixed, struct unwound *native)
{
    vector_each (known, readers) {
        const struct runtime_reader *reader = (*known)->reader;
        enum runtime_step step =
            reader->step ? reader->step((*known)->state, mixed) : RUNTIME_STEP_NATIVE;
        if (step != RUNTIME_STEP_NATIVE)
            return step == RUNTIME_STEP_STEPPED;
    }
    size_t count = native->sites.count;
    uint64_t sp = mixed->walk.registers.values[mixed->walk.input->arch->sp];
    bool goes_on = walk_step(&mixed->walk, native);
    if (native->sites.count > count) {
        vector_push(&stacks->native_positions, mixed->frames->count);
        vector_push(mixed->frames,
                    (struct mixed_frame){.sp = sp, .site = native->sites.items[count]});
    }
    return goes_on;
}

/* @p last is where the walk ended. Native frames may be missing between it and those outside it. */
static void mark_beyond_cut(mixed_frame_list *frames, struct mixed_frame last)
{
    size_t end = frames->count;
    while (end && frames->items[end - 1].runtime)
        end--;
    if (end && !last.runtime && frames->items[end - 1].site == last.site)
        for (; end < frames->count; end++)
            frames->items[end].flags |= FRAME_BEYOND_CUT;
}

static void walk_sample(struct managed_stacks *stacks, const struct active_readers *readers,
                        struct mixed_walk mixed, struct unwound *native)
{
    mixed.frames->count = native->sites.count = stacks->native_positions.count = 0;
    for (size_t steps = 1; take_step(stacks, readers, &mixed, native); steps++) {
        if (MAX(steps, mixed.frames->count) >= UNWIND_MAX_FRAMES) {
            mixed.walk.stop = STOP_TOO_DEEP;
            break;
        }
    }
    walk_finish(mixed.walk.sites, mixed.walk.input->arch, mixed.walk.stop, native);
    if (native->sites.count < stacks->native_positions.count)
        mixed.frames->count = stacks->native_positions.items[native->sites.count];
    mixed.walk.stop = native->stop;
    struct mixed_frame last = mixed.frames->count ? mixed.frames->items[mixed.frames->count - 1]
                                                  : (struct mixed_frame){0};
    vector_each (known, readers)
        if ((*known)->reader->finish)
            (*known)->reader->finish((*known)->state, &mixed);
    native->stop = mixed.walk.stop;
    if (stop_is_cut(native->stop))
        mark_beyond_cut(mixed.frames, last);
}

static bool has_managed_frame(const mixed_frame_list *frames)
{
    vector_each (frame, frames)
        if (frame->runtime)
            return true;
    return false;
}

/* Compilers and collectors have threads of their own, for which the fast path will do. */
static bool unwind_native_thread(struct managed_stacks *stacks, struct managed_process *managed,
                                 const struct unwind_input *input, struct raw_sample *raw)
{
    struct sites *sites = &stacks->registry->sites;
    uint32_t tid = raw->record.tid;
    if (map_get(&managed->mixed_threads, tid))
        return false;
    unwind(sites, input, &raw->user);
    vector_each (site, &raw->user.sites) {
        if (binary_is_generated(sites_get(sites, *site)->binary)) {
            if (managed->mixed_threads.count == MAX_MIXED_THREADS)
                map_deinit(&managed->mixed_threads);
            map_set(&managed->mixed_threads, tid, 1);
            return false;
        }
    }
    if (raw->user.stop != STOP_ROOT ||
        (raw->record.lease && lease_has_moved(raw->record.lease, input->stack.bytes)))
        return false;
    vector_each (site, &raw->user.sites)
        vector_push(&raw->mixed, (struct mixed_frame){.site = *site});
    return true;
}

void managed_stacks_unwind(struct managed_stacks *stacks, struct process *process,
                           struct raw_sample *raw)
{
    struct unwind_stage stage = {.sites = &stacks->registry->sites,
                                 .kernel_machine = stacks->kernel_machine};
    struct unwind_input input;
    if (!unwind_stage_begin(&stage, raw, &input))
        return;
    /* A refresh moves the memory's own copy of it. */
    uint64_t time_ns = process->memory->memory.sample_ns;
    struct active_readers readers = find_readers(stacks, process, input.arch);
    if (!readers.count)
        return;
    if (readers.count == 1 && readers.items[0]->reader->holds_code &&
        unwind_native_thread(stacks, (struct managed_process *)process->runtimes, &input, raw)) {
        lease_return(MOVE(raw->record.lease));
        return;
    }
    do {
        if (repeated_stack_take(&stacks->repeated, &input, raw))
            continue;
        walk_sample(stacks, &readers,
                    (struct mixed_walk){.walk = walk_begin(stage.sites, &input),
                                        .tid = raw->record.tid,
                                        .time_ns = time_ns,
                                        .captured = raw->record.parts[PART_CAPTURED],
                                        .is_in_kernel = raw->record.in_kernel,
                                        .frames = &raw->mixed},
                    &raw->user);
        repeated_stack_keep(&stacks->repeated, &input, raw);
    } while (unwind_stage_follow_lease(raw, &input));
    /* A watchpoint may complete a native stack. */
    if (raw->user.stop == STOP_COPY_ENDED && !has_managed_frame(&raw->mixed))
        raw->mixed.count = 0;
    if (raw->mixed.count)
        lease_return(MOVE(raw->record.lease));
}

void managed_stacks_deinit(struct managed_stacks *stacks)
{
    vector_free(&stacks->runtimes_by_binary);
    vector_free(&stacks->native_positions);
    repeated_stack_deinit(&stacks->repeated);
}
