#include "pipeline/unwind_stage.h"

#include "perf/lease.h"
#include "perf/watchpoint.h"
#include "unwind/anchor.h"
#include "unwind/arch_table.h"
#include "unwind/go_chain.h"

/* Samples without registers do not say whether a process is a 32-bit one, but its code does. */
static const struct arch *arch_of_code(const struct unwind_stage *stage,
                                       const struct mapping *mapping)
{
    if (mapping->binary->jit_frames)
        return arch_of_process(stage->kernel_machine, mapping->binary->jit_frames->word_size == 4);
    const struct image *image = mapping->binary->image;
    const struct arch *arch =
        image ? arch_of_process(stage->kernel_machine, image->word_size == 4) : NULL;
    return arch && arch->machine == image->machine ? arch : NULL;
}

static struct short_rule add_frame(const struct unwind_stage *stage, struct raw_sample *raw,
                                   const struct mapping *mapping, uint64_t address, bool is_call)
{
    const struct arch *arch = arch_of_code(stage, mapping);
    /* A return address into Thumb code is odd, so one less is not yet within the call. */
    if (arch && arch->machine == EM_ARM && is_call && !raw->record.sample.callers_are_adjusted)
        address -= address % 2 == 0;
    const struct site_slot *slot =
        sites_find(stage->sites, arch, mapping->binary, address + mapping->bias, is_call);
    vector_push(&raw->user.sites, slot->site);
    return slot->rule;
}

static struct short_rule add_leaf(const struct unwind_stage *stage, struct raw_sample *raw,
                                  uint64_t address)
{
    const struct mapping *mapping = maps_find(&raw->maps, address);
    if (mapping)
        return add_frame(stage, raw, mapping, address, false);
    raw->has_unmapped_leaf = true;
    raw->unmapped_leaf = address;
    return (struct short_rule){.kind = SHORT_NONE};
}

/* False where the thread's CPU has no unwinder. */
static bool describe_thread(const struct unwind_stage *stage, const struct raw_sample *raw,
                            struct unwind_input *input)
{
    const struct record *record = &raw->record;
    input->arch = arch_of_process(stage->kernel_machine, record->sample.is_32_bit);
    input->maps = &raw->maps;
    if (!input->arch)
        return false;
    struct span values = record->parts[PART_REGISTERS];
    arch_read_perf_registers(input->arch, record->sample.register_mask, values, &input->registers);
    if (!record->sample.register_mask && values.size) {
        struct cursor pc_and_sp = cursor_over(values);
        registers_set(&input->registers, input->arch->pc, cursor_u64(&pc_and_sp));
        registers_set(&input->registers, input->arch->sp, cursor_u64(&pc_and_sp));
    }
    return true;
}

/* A function that has not saved the link register has no frame record: chains skip its caller. */
static void add_caller_in_link_register(const struct unwind_stage *stage, struct raw_sample *raw,
                                        struct cursor callers)
{
    struct unwind_input input = {0};
    uint64_t lr;
    if (!describe_thread(stage, raw, &input) || !input.arch->lr ||
        !registers_get(&input.registers, input.arch->lr, &lr))
        return;
    uint64_t mask = unwind_address_mask(&input);
    /* Some compilers describe a prologue only at its end, when the chain has the record. */
    bool is_in_chain = (cursor_u64(&callers) & mask) == (lr & mask);
    const struct mapping *mapping = maps_find(&raw->maps, (lr & mask) - 1);
    if (!is_in_chain && mapping)
        add_frame(stage, raw, mapping, (lr & mask) - 1, true);
}

/* The kernel follows whatever is in the frame pointer, so a chain can run on into data. */
static enum stop follow_chain(const struct unwind_stage *stage, struct raw_sample *raw,
                              struct span chain)
{
    struct cursor cursor = cursor_over(chain);
    struct short_rule rule = add_leaf(stage, raw, cursor_u64(&cursor));
    if (rule.kind == SHORT_FROM_SP && !rule.return_offset &&
        !raw->record.sample.callers_are_adjusted)
        add_caller_in_link_register(stage, raw, cursor);
    while (cursor.left && rule.kind != SHORT_ROOT) {
        uint64_t address = record_call_address(&raw->record, cursor_u64(&cursor));
        const struct mapping *mapping = maps_find(&raw->maps, address);
        if (!mapping)
            break;
        rule = add_frame(stage, raw, mapping, address, true);
    }
    return rule.kind == SHORT_ROOT ? STOP_ROOT : STOP_CHAIN_ENDED;
}

/* Where the copy cannot be unwound, sets the stop. */
static bool prepare_copy(const struct unwind_stage *stage, struct raw_sample *raw,
                         struct unwind_input *input)
{
    const struct record *record = &raw->record;
    /* A 32-bit agent asks a 64-bit kernel for too few registers to unwind a 64-bit process. */
    raw->user.stop = STOP_UNSUPPORTED_CPU;
    if (!describe_thread(stage, raw, input) ||
        (input->arch->word_size == 4 && !record->sample.is_32_bit))
        return false;
    uint64_t pc;
    raw->user.stop = STOP_NOT_REQUESTED;
    input->code = (struct stack_copy){.start = raw->code_start, .bytes = buffer_span(&raw->code)};
    input->stack.bytes = record->lease ? lease_bytes(record->lease) : (struct span){0};
    input->is_copy_short =
        input->stack.bytes.size < record->sample.copy_size && !record->sample.was_shortened;
    return registers_get(&input->registers, input->arch->pc, &pc) &&
           registers_get(&input->registers, input->arch->sp, &input->stack.start);
}

bool unwind_stage_begin(const struct unwind_stage *stage, struct raw_sample *raw,
                        struct unwind_input *input)
{
    const struct record *record = &raw->record;
    struct record_chain chain = record_split_chain(record);
    enum call_graph call_graph = record->sample.call_graph;
    raw->kernel_chain = chain.kernel;
    raw->user.sites.count = 0;
    raw->has_unmapped_leaf = false;
    /* Within exec the registers are the old program's, whose addresses the new one may reuse. */
    if (call_graph != CALL_GRAPH_NONE &&
        (raw->is_in_exec || (raw->has_exited && record_lacks_user_stack(record)))) {
        raw->user.stop = STOP_NO_USER_STACK;
        return false;
    }
    bool has_registers = call_graph == CALL_GRAPH_COPY && record->parts[PART_REGISTERS].size;
    if (chain.user.size && !has_registers && !record->parts[PART_STACK].size) {
        raw->user.stop = follow_chain(stage, raw, chain.user);
        return false;
    }
    if (has_registers) {
        input->chain = chain.user;
        if (prepare_copy(stage, raw, input))
            return true;
    } else if (call_graph == CALL_GRAPH_NONE) {
        raw->user.stop = STOP_NOT_REQUESTED;
    } else if (record->in_kernel) {
        /* A process without mappings is a kernel thread, whose whole stack is the kernel's. */
        raw->user.stop =
            maps_count(&raw->maps) || !chain.kernel.size ? STOP_NO_USER_STACK : STOP_ROOT;
    } else {
        raw->user.stop = STOP_CHAIN_ENDED;
    }
    if (!record->in_kernel)
        add_leaf(stage, raw, record->sample.ip);
    return false;
}

static void use_watchpoint(const struct unwind_stage *stage, struct raw_sample *raw,
                           const struct unwind_input *input)
{
    struct stack_copy outer = {.start = watchpoint_address(raw->watchpoint),
                               .bytes = watchpoint_stack(raw->watchpoint)};
    /* An NMI can sample the trap for a write of the leaf's, before that has left its record. */
    if (!raw->record.in_kernel || anchor_of_leaf(stage->sites, input) != outer.start)
        raw->was_completed = anchor_unwind(stage->sites, input, &outer, &raw->user);
}

static bool is_threads_last_cut(const struct raw_batch *batch, const struct raw_sample *raw)
{
    for (const struct raw_sample *later = raw + 1; later < batch->samples + batch->sample_count;
         later++)
        if (later->sample.thread == raw->sample.thread && later->wants_stack &&
            later->user.stop == STOP_COPY_ENDED)
            return false;
    return true;
}

static void complete_cut_stack(const struct unwind_stage *stage, const struct raw_batch *batch,
                               struct raw_sample *raw, const struct unwind_input *input)
{
    if (input->arch != &arch_x86_64 || raw->record.sample.was_shortened)
        return;
    if (raw->watchpoint)
        use_watchpoint(stage, raw, input);
    if (!raw->was_completed && is_threads_last_cut(batch, raw))
        raw->anchor = anchor_choose(stage->sites, input);
}

bool unwind_stage_follow_lease(const struct raw_sample *raw, struct unwind_input *input)
{
    if (LIKELY(!raw->record.lease || !lease_has_moved(raw->record.lease, input->stack.bytes)))
        return false;
    input->stack.bytes = lease_bytes(raw->record.lease);
    return true;
}

static void blame_record(struct raw_sample *raw)
{
    enum stop *stop = &raw->user.stop;
    if (*stop == STOP_COPY_ENDED && raw->record.sample.was_shortened)
        *stop = STOP_OVERLOAD;
    /* The tables are not to blame for a register that was not there. */
    if (raw->record.sample.was_not_caught &&
        (*stop == STOP_BAD_UNWIND_INFO || *stop == STOP_NO_UNWIND_INFO))
        *stop = STOP_NOT_CAUGHT;
}

static void finish_copy(const struct unwind_stage *stage, const struct raw_batch *batch,
                        struct raw_sample *raw, struct unwind_input *input)
{
    for (;;) {
        if (UNLIKELY(raw->user.stop == STOP_COPY_ENDED) && input->chain.size &&
            go_chain_complete(stage->sites, input, &raw->user))
            raw->user.stop = STOP_ROOT;
        if (UNLIKELY(raw->user.stop == STOP_COPY_ENDED) && batch->wants_anchors)
            complete_cut_stack(stage, batch, raw, input);
        if (!unwind_stage_follow_lease(raw, input))
            break;
        raw->was_completed = false;
        raw->anchor = 0;
        unwind(stage->sites, input, &raw->user);
    }
    if (!raw->user.sites.count)
        add_leaf(stage, raw, input->registers.values[input->arch->pc]);
    blame_record(raw);
}

void unwind_stage_run(const struct unwind_stage *stage, struct raw_batch *batch)
{
    struct unwind_input inputs[BATCH_SAMPLES];
    struct unwound *outs[BATCH_SAMPLES];
    struct raw_sample *copies[BATCH_SAMPLES], *end = batch->samples + batch->sample_count;
    size_t count = 0;
    for (struct raw_sample *raw = batch->samples; raw < end; raw++) {
        if (raw->wants_stack && raw->mixed.count) {
            blame_record(raw);
        } else if (raw->wants_stack && unwind_stage_begin(stage, raw, &inputs[count])) {
            outs[count] = &raw->user;
            copies[count++] = raw;
        }
    }
    if (count)
        unwind_together(stage->sites, inputs, outs, count);
    for (size_t i = 0; i < count; i++)
        finish_copy(stage, batch, copies[i], &inputs[i]);
    for (struct raw_sample *raw = batch->samples; raw < end; raw++)
        if (raw->wants_stack)
            lease_return(MOVE(raw->record.lease));
}
