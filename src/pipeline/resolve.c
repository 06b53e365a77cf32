#include "pipeline/resolve.h"

void stacker_deinit(struct stacker *stacker)
{
    symbolizer_deinit(&stacker->symbolizer);
    missing_vdsos_deinit(&stacker->missing_vdsos);
    vector_free(&stacker->frames);
    for (size_t i = 0; i < STACKER_RECENT_THREADS; i++)
        vector_free(&stacker->recent[i]);
}

/* The addresses of a chain in the kernel, and those in user space. */
struct chain {
    struct span kernel, user;
};

static struct chain split_chain(const struct record *sample)
{
    struct chain chain = {0};
    struct span *part = sample->in_kernel ? &chain.kernel : &chain.user;
    for (struct cursor cursor = cursor_over(sample->parts[PART_CHAIN]); cursor.left;) {
        const uint8_t *at = cursor.at;
        uint64_t address = cursor_u64(&cursor);
        if (address >= PERF_CONTEXT_MAX) {
            part = address == PERF_CONTEXT_USER     ? &chain.user
                   : address == PERF_CONTEXT_KERNEL ? &chain.kernel
                                                    : NULL;
        } else if (part && (!part->size || part->bytes + part->size == at)) {
            part->size += 8;
            part->bytes = cursor.at - part->size;
        }
    }
    return chain;
}

/* An address within the call that a chain's entry returns to. */
static uint64_t call_address(const struct record *sample, uint64_t entry)
{
    return entry - !sample->sample.callers_are_adjusted;
}

static void add_kernel_frames(struct stacker *stacker, const struct record *sample,
                              struct span chain)
{
    struct cursor cursor = cursor_over(chain);
    if (!cursor.left && sample->in_kernel)
        vector_push(&stacker->frames,
                    symbolizer_kernel_address(&stacker->symbolizer, sample->sample.ip, false));
    for (bool is_call = false; cursor.left; is_call = true) {
        uint64_t entry = cursor_u64(&cursor);
        if (entry)
            vector_push(&stacker->frames,
                        symbolizer_kernel_address(&stacker->symbolizer,
                                                  is_call ? call_address(sample, entry) : entry,
                                                  is_call));
    }
}

/* Samples without registers do not say whether a process is a 32-bit one, but its code does. */
static const struct arch *arch_of_code(const struct stacker *stacker, const struct mapping *mapping)
{
    const struct image *image = mapping ? mapping->binary->image : NULL;
    const struct arch *arch =
        image ? arch_of_process(stacker->kernel_machine, image->word_size == 4) : NULL;
    return arch && arch->machine == image->machine ? arch : NULL;
}

static struct short_rule add_user_frame(struct stacker *stacker, const struct process *process,
                                        const struct record *sample, uint64_t address, bool is_call)
{
    const struct mapping *mapping = maps_find(&process->maps, address);
    const struct arch *arch = arch_of_code(stacker, mapping);
    if (!arch) {
        vector_push(&stacker->frames,
                    symbolizer_address(&stacker->symbolizer, address, is_call, process, sample));
        return (struct short_rule){.kind = SHORT_NONE};
    }
    /* A return address into Thumb code is odd, so one less is not yet within the call. */
    if (arch->machine == EM_ARM && is_call && !sample->sample.callers_are_adjusted)
        address -= address % 2 == 0;
    struct site_slot slot = *sites_find(&stacker->symbolizer.registry->sites, arch, mapping->binary,
                                        address + mapping->bias, is_call);
    vector_push(&stacker->frames,
                symbolizer_site(&stacker->symbolizer, slot.site, process, sample));
    return slot.rule;
}

/* A function that has not saved the link register has no frame record: chains skip its caller. */
static void add_caller_in_link_register(struct stacker *stacker, const struct process *process,
                                        const struct record *sample, struct cursor callers)
{
    const struct arch *arch = arch_of_process(stacker->kernel_machine, sample->sample.is_32_bit);
    struct unwind_input input = {arch, &process->maps};
    uint64_t lr;
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &input.registers);
    if (!arch->lr || !registers_get(&input.registers, arch->lr, &lr))
        return;
    lr &= arch->address_mask(&input);
    /* Some compilers describe a prologue only at its end, when the record is in the chain already.
     */
    bool is_in_chain = (cursor_u64(&callers) & arch->address_mask(&input)) == lr;
    if (!is_in_chain && maps_find(&process->maps, lr - 1))
        add_user_frame(stacker, process, sample, lr - 1, true);
}

/* The kernel follows whatever is in the frame pointer, so a chain can run on into data. */
static enum stop add_user_chain(struct stacker *stacker, const struct process *process,
                                const struct record *sample, struct span chain)
{
    struct cursor cursor = cursor_over(chain);
    struct short_rule rule = add_user_frame(stacker, process, sample, cursor_u64(&cursor), false);
    if (rule.kind == SHORT_FROM_SP && !rule.return_offset && !sample->sample.callers_are_adjusted)
        add_caller_in_link_register(stacker, process, sample, cursor);
    while (cursor.left && rule.kind != SHORT_ROOT) {
        uint64_t address = call_address(sample, cursor_u64(&cursor));
        if (!maps_find(&process->maps, address))
            break;
        rule = add_user_frame(stacker, process, sample, address, true);
    }
    return rule.kind == SHORT_ROOT ? STOP_ROOT : STOP_CHAIN_ENDED;
}

static bool find_missing_vdso(struct stacker *stacker, struct task *task)
{
    struct code_registry *registry = stacker->symbolizer.registry;
    uint32_t last = stacker->unwound.sites[stacker->unwound.count - 1];
    struct binary *binary = registry->sites.all.items[last].binary;
    return binary->kind == BINARY_VDSO && !binary->image &&
           missing_vdso_replace(&stacker->missing_vdsos, registry, task, binary);
}

static enum stop add_unwound_frames(struct stacker *stacker, struct task *task,
                                    const struct record *sample, const struct arch *arch)
{
    const struct process *process = task->process;
    struct unwind_input *input = &stacker->input;
    input->arch = arch;
    input->maps = &process->maps;
    input->stack.bytes = sample->parts[PART_STACK];
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &input->registers);
    uint64_t pc;
    if (!registers_get(&input->registers, arch->pc, &pc) ||
        !registers_get(&input->registers, arch->sp, &input->stack.start))
        return STOP_NOT_REQUESTED;

    struct unwound *unwound = &stacker->unwound;
    enum stop stop = unwind(&stacker->symbolizer.registry->sites, input, unwound);
    if (UNLIKELY(stop == STOP_NO_BINARY) && find_missing_vdso(stacker, task))
        stop = unwind(&stacker->symbolizer.registry->sites, input, unwound);
    if (!unwound->count)
        add_user_frame(stacker, process, sample, pc, false);
    vector_reserve(&stacker->frames, stacker->frames.count + unwound->count);
    frame_id *frames = stacker->frames.items + stacker->frames.count;
    for (size_t i = 0; i < unwound->count; i++)
        frames[i] = symbolizer_site(&stacker->symbolizer, unwound->sites[i], process, sample);
    stacker->frames.count += unwound->count;
    return stop == STOP_COPY_ENDED && sample->sample.was_shortened ? STOP_OVERLOAD : stop;
}

/* The kernel drops the old program, and starts a command's events, before it reports an exec. */
static bool is_dropping_old_program(const struct stacker *stacker)
{
    const struct profile *profile = stacker->symbolizer.profile;
    vector_each (frame, &stacker->frames)
        if (!strcmp(profile_text(profile, profile_function(profile, *frame)->symbol),
                    "begin_new_exec"))
            return true;
    return false;
}

/*
 * Within exec the registers are still those of the old program, whose addresses the new one may
 * reuse. Its stack is gone by then, as it is at the end of exit.
 */
static bool has_no_user_stack(const struct stacker *stacker, struct task *task,
                              const struct record *sample, struct chain chain)
{
    struct process *process = task->process;
    bool has_stack = sample->sample.call_graph == CALL_GRAPH_COPY
                         ? sample->parts[PART_STACK].size > 0
                         : chain.user.size > 8;
    process->is_in_exec &= sample->in_kernel && !has_stack;
    return process->is_in_exec ||
           (sample->in_kernel && !has_stack && (task->exit_ns || is_dropping_old_program(stacker)));
}

static enum stop add_user_frames(struct stacker *stacker, struct task *task,
                                 const struct record *sample, struct chain chain)
{
    const struct process *process = task->process;
    const struct arch *arch = arch_of_process(stacker->kernel_machine, sample->sample.is_32_bit);
    bool has_registers = sample->parts[PART_REGISTERS].size;
    bool is_wanted = sample->sample.call_graph != CALL_GRAPH_NONE;
    if (is_wanted && has_no_user_stack(stacker, task, sample, chain))
        return STOP_NO_USER_STACK;
    if (chain.user.size && !sample->parts[PART_STACK].size)
        return add_user_chain(stacker, process, sample, chain.user);

    size_t kernel_frames = stacker->frames.count;
    enum stop stop = is_wanted ? STOP_CHAIN_ENDED : STOP_NOT_REQUESTED;
    /* A 32-bit agent asks a 64-bit kernel for too few registers to unwind a 64-bit process. */
    bool can_unwind = arch && (arch->word_size == 8 || sample->sample.is_32_bit);
    if (has_registers && sample->sample.call_graph == CALL_GRAPH_COPY)
        stop = can_unwind ? add_unwound_frames(stacker, task, sample, arch) : STOP_UNSUPPORTED_CPU;
    else if (is_wanted && sample->in_kernel)
        /* A process without mappings is a kernel thread, whose whole stack is the kernel's. */
        stop = process->maps.sorted.count || !chain.kernel.size ? STOP_NO_USER_STACK : STOP_ROOT;
    if (stacker->frames.count == kernel_frames && !sample->in_kernel)
        add_user_frame(stacker, process, sample, sample->sample.ip, false);
    return stop;
}

stack_id stacker_intern(struct stacker *stacker, int32_t tid, const frame_id *frames, size_t count)
{
    struct profile *profile = stacker->symbolizer.profile;
    __typeof__(&stacker->recent[0]) recent =
        &stacker->recent[(uint32_t)tid % STACKER_RECENT_THREADS];
    size_t depth = 0, shared = MIN(count, recent->count);
    while (depth < shared && recent->items[depth].frame == frames[count - 1 - depth])
        depth++;
    stack_id stack = depth ? recent->items[depth - 1].stack : 0;
    vector_reserve(recent, count);
    for (size_t first_new = profile->stacks.count; depth < count; depth++) {
        frame_id frame = frames[count - 1 - depth];
        stack = row_set_intern(&profile->stacks, (struct stack){stack, frame});
        /* Below a new node all are new, so their ids are known, and their cache misses can overlap.
         */
        for (size_t i = 1; stack == first_new && depth + i < count; i++)
            row_set_expect(&profile->stacks,
                           (struct stack){stack + i - 1, frames[count - 1 - depth - i]});
        recent->items[depth] = (struct stack_step){frame, stack};
    }
    recent->count = count;
    return stack;
}

enum stop stacker_find_frames(struct stacker *stacker, struct task *task,
                              const struct record *sample)
{
    struct chain chain = split_chain(sample);
    stacker->frames.count = 0;
    stacker->input.arch = NULL;
    add_kernel_frames(stacker, sample, chain.kernel);
    return add_user_frames(stacker, task, sample, chain);
}
