#include "probe/trap_mender.h"

#include "base/hash.h"
#include "unwind/arch.h"

#include <elf.h>

enum {
    PERF_X86_SP = 7,
    PERF_X86_IP = 8,
    SLOT_BYTES = 128,
    PAGE_BYTES = 4096,
    MAX_BREAKPOINTS = 1 << 16
};

static size_t offset_of(const struct record *sample, unsigned perf_register)
{
    return 8 * __builtin_popcountll(sample->sample.register_mask & ((1U << perf_register) - 1));
}

/* 0 if it has none. */
static uint64_t read_register(const struct record *sample, unsigned perf_register)
{
    struct cursor cursor =
        cursor_over(span_from(sample->parts[PART_REGISTERS], offset_of(sample, perf_register)));
    return arch_native_machine() == EM_X86_64 && (sample->sample.register_mask >> perf_register & 1)
               ? cursor_u64(&cursor)
               : 0;
}

static uint64_t breakpoint_key(int32_t pid, uint64_t address)
{
    return hash_mix(pid) ^ address;
}

void trap_mender_follow(void *context, const struct record *record)
{
    struct trap_mender *mender = context;
    bool is_exec = record->kind == RECORD_COMM && record->comm.is_exec;
    if (record->kind == RECORD_MAP && strcmp(record_text(record), "[uprobes]") == 0)
        map_set(&mender->pages_by_pid, record->pid, record->map.start);
    if (is_exec || record->kind == RECORD_EXIT) {
        map_set(&mender->last_pcs, record->tid, 0);
        map_set(&mender->last_sps, record->tid, 0);
        if (record->pid == record->tid)
            map_set(&mender->pages_by_pid, record->pid, 0);
    }
    /* They are learnt again at once. */
    if (is_exec || mender->breakpoints.count > MAX_BREAKPOINTS)
        map_deinit(&mender->breakpoints);
    if (record->kind == RECORD_LOST)
        map_deinit(&mender->last_pcs);
}

void trap_mender_note_hit(struct trap_mender *mender, const struct record *hit)
{
    uint64_t pc = read_register(hit, PERF_X86_IP);
    map_set(&mender->breakpoints, breakpoint_key(hit->pid, pc), pc != 0);
    map_set(&mender->last_pcs, hit->tid, pc);
    map_set(&mender->last_sps, hit->tid, read_register(hit, PERF_X86_SP));
}

static uint64_t own_pc(const struct trap_mender *mender, const struct record *sample, uint64_t pc)
{
    uint64_t page = map_get(&mender->pages_by_pid, sample->pid),
             last = map_get(&mender->last_pcs, sample->tid);
    if (page && pc - page < PAGE_BYTES)
        return last ? last + pc % SLOT_BYTES : pc;
    /* The kernel does a push itself, and one of a single byte then leaves the pc here too. */
    bool has_pushed = last == pc - 1 && read_register(sample, PERF_X86_SP) + 8 ==
                                            map_get(&mender->last_sps, sample->tid);
    return pc - (sample->in_kernel && !has_pushed &&
                 map_get(&mender->breakpoints, breakpoint_key(sample->pid, pc - 1)));
}

void trap_mender_mend(struct trap_mender *mender, struct record *sample)
{
    uint64_t pc = read_register(sample, PERF_X86_IP), own = pc ? own_pc(mender, sample, pc) : 0;
    if (own == pc)
        return;
    mender->registers.count = 0;
    buffer_put(&mender->registers, sample->parts[PART_REGISTERS].bytes,
               sample->parts[PART_REGISTERS].size);
    memcpy(mender->registers.items + offset_of(sample, PERF_X86_IP), &own, sizeof own);
    sample->parts[PART_REGISTERS] = buffer_span(&mender->registers);
    if (!sample->in_kernel)
        sample->sample.ip = own;
}

void trap_mender_deinit(struct trap_mender *mender)
{
    map_deinit(&mender->pages_by_pid);
    map_deinit(&mender->breakpoints);
    map_deinit(&mender->last_pcs);
    map_deinit(&mender->last_sps);
    buffer_deinit(&mender->registers);
}
