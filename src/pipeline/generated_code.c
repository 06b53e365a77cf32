#include "pipeline/generated_code.h"

#include "pipeline/managed_stacks.h"
#include "unwind/arch_table.h"

enum { BYTES_BEFORE = 256, BYTES_AFTER = 1024 };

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
        jit_note_exec(
            jit, record->pid,
            jit_clock_time(&code->clock, code->profile, jit->origin.is_live, record->time_ns),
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
static void copy_from_memory(struct process_memory *memory, struct raw_sample *raw,
                             const struct mapping *mapping, uint64_t pc)
{
    raw->code_start = pc - MIN(pc - mapping->start, BYTES_BEFORE);
    vector_reserve(&raw->code, BYTES_BEFORE + BYTES_AFTER);
    /* The mapping may be one of several that the code runs across. */
    for (size_t size; raw->code.count < BYTES_BEFORE + BYTES_AFTER; raw->code.count += size) {
        uint64_t address = raw->code_start + raw->code.count;
        uint8_t *out = raw->code.items + raw->code.count;
        size = MIN(BYTES_BEFORE + BYTES_AFTER - raw->code.count,
                   MEMORY_PAGE_BYTES - address % MEMORY_PAGE_BYTES);
        if (!process_memory_read(memory, address, out, size) &&
            !process_memory_read_constant(memory, address, out, size))
            break;
    }
}

void generated_code_attach(struct generated_code *code, const struct process *process,
                           struct raw_sample *raw)
{
    struct jit *jit = &code->registry->jit;
    const struct record *record = &raw->record;
    uint64_t pc,
        time_ns = jit_clock_time(&code->clock, code->profile, jit->origin.is_live, record->time_ns);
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
    if (!mapping || !binary_is_generated(mapping->binary) || managed_stacks_hold_code(process, pc))
        return;
    if (files)
        raw->code_start = jit_process_read_code(files, pc, time_ns, BYTES_AFTER, &raw->code);
    if (!raw->code.count && process->memory)
        copy_from_memory(&process->memory->memory, raw, mapping, pc);
}
