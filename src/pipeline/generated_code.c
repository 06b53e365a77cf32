#include "pipeline/generated_code.h"

#include "base/clock.h"
#include "unwind/arch_table.h"

enum { BYTES_BEFORE = 256, BYTES_AFTER = 1024, PAGE_BYTES = 4096, MAX_BLOCKS = 256 };

void generated_code_note_binary(struct process *process, const struct binary *binary)
{
    process->has_jitdump |= !binary->image && jit_is_dump_path(binary->path);
    process->has_generated_code |=
        binary_is_generated(binary) && strcmp(binary->path, "[vsyscall]") != 0;
}

void generated_code_note_exec(struct generated_code *code, const struct record *record)
{
    struct jit *jit = &code->registry->jit;
    if (record->time_ns && jit->by_pid.count)
        jit_note_exec(jit, record->pid,
                      jit_clock_time(&code->clock, code->profile, jit->is_live, record->time_ns),
                      code->profile);
}

static bool find_user_pc(const struct generated_code *code, const struct record *record,
                         uint64_t *pc)
{
    *pc = record->sample.ip;
    if (!record->in_kernel)
        return true;
    const struct arch *arch = arch_of_process(code->kernel_machine, record->sample.is_32_bit);
    struct registers registers = {0};
    if (arch)
        arch_read_perf_registers(arch, record->sample.register_mask, record->parts[PART_REGISTERS],
                                 &registers);
    return arch && registers_get(&registers, arch->pc, pc);
}

/* The last samples of a process come when it is gone, and get the copy that is there. */
static void copy_from_memory(struct generated_code *code, struct raw_sample *raw,
                             const struct mapping *mapping, uint64_t pc, uint64_t time_ns)
{
    int32_t pid = raw->record.pid;
    uint64_t page = pc - pc % PAGE_BYTES, start = page - MIN(page - mapping->start, BYTES_BEFORE);
    start = MAX(start, mapping->start);
    struct code_block *block =
        vector_at(&code->blocks, (hash_mix(pid) + page / PAGE_BYTES) % MAX_BLOCKS);
    if (block->pid != pid || block->start != start) {
        *block = (struct code_block){.pid = pid, .start = start, .bytes = block->bytes};
        block->bytes.count = 0;
    }
    if (block->read_ns <= time_ns) {
        block->read_ns = monotonic_ns();
        size_t size = page + PAGE_BYTES + BYTES_AFTER - start, kept = block->bytes.count;
        /* The mapping may be one of several that the code runs across. */
        if (!proc_gate_memory(code->gate, pid, pid, start, size, &block->bytes) &&
            !proc_gate_memory(code->gate, pid, raw->record.tid, start, size, &block->bytes))
            block->bytes.count = kept;
    }
    raw->code_start = pc - MIN(pc - start, BYTES_BEFORE);
    struct span rest = span_from(buffer_span(&block->bytes), raw->code_start - start);
    buffer_put(&raw->code, rest.bytes, MIN(rest.size, BYTES_BEFORE + BYTES_AFTER));
}

void generated_code_attach(struct generated_code *code, const struct process *process,
                           struct raw_sample *raw)
{
    struct jit *jit = &code->registry->jit;
    const struct record *record = &raw->record;
    uint64_t pc,
        time_ns = jit_clock_time(&code->clock, code->profile, jit->is_live, record->time_ns);
    struct jit_process *files =
        process->has_jitdump ? jit_follow(jit, record->pid, &raw->maps, time_ns, code->profile)
                             : NULL;
    const struct maps *tables =
        files ? jit_process_tables(files, code->registry->binaries, time_ns) : NULL;
    if (tables)
        maps_lay_over(&raw->maps, tables);
    if (record->sample.call_graph != CALL_GRAPH_COPY || !find_user_pc(code, record, &pc))
        return;
    const struct mapping *mapping = maps_find(&raw->maps, pc);
    if (!mapping || !binary_is_generated(mapping->binary))
        return;
    if (files)
        raw->code_start = jit_process_read_code(files, pc, time_ns, BYTES_AFTER, &raw->code);
    if (!raw->code.count && code->gate)
        copy_from_memory(code, raw, mapping, pc, time_ns);
}

void generated_code_deinit(struct generated_code *code)
{
    vector_each (block, &code->blocks)
        buffer_deinit(&block->bytes);
    vector_free(&code->blocks);
}
