#include "runtime/jit.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/proc.h"

#include <fnmatch.h>

/* Samples of a process can still be on their way for a while after it is seen to be gone. */
#define KEEP_ENDED_NS (10 * NS_PER_SECOND)

bool jit_is_dump_path(const char *path)
{
    return fnmatch("jit-*.dump", text_file_name(path), 0) == 0;
}

static bool find_dump(struct jit_process *process, const struct maps *maps)
{
    if (process->dump.path || process->mapping_count == maps_count(maps))
        return false;
    process->mapping_count = maps_count(maps);
    maps_each (mapping, maps) {
        if (jit_is_dump_path(mapping->binary->path)) {
            process->dump.path = string_copy(mapping->binary->path);
            return true;
        }
    }
    return false;
}

/* Returns whether another process has its pid now. */
static bool notice_end(struct jit_process *process)
{
    struct proc_stat stat;
    bool is_there = proc_read_stat(process->pid, &stat);
    bool is_another = is_there && stat.start_ticks != process->start_ticks;
    if (!process->ended_ns && (!is_there || is_another))
        process->ended_ns = monotonic_ns();
    return is_another;
}

static void forget(struct jit *jit, struct jit_process *process)
{
    map_set(&jit->by_pid, (uint32_t)process->pid, 0);
    jit_process_destroy(process);
}

static void sweep(struct jit *jit, uint64_t monotonic_ns)
{
    OWNED_VECTOR VECTOR(struct jit_process *) gone = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));) {
        struct jit_process *process = map_entry_pointer(entry);
        notice_end(process);
        if (process->ended_ns && process->ended_ns + KEEP_ENDED_NS < monotonic_ns)
            vector_push(&gone, process);
    }
    vector_each (process, &gone)
        forget(jit, *process);
    jit->swept_ns = monotonic_ns;
}

struct jit_process *jit_follow(struct jit *jit, int32_t pid, const struct maps *maps,
                               uint64_t monotonic_ns, struct profile *profile)
{
    if (jit->origin.is_live && monotonic_ns > jit->swept_ns + NS_PER_SECOND)
        sweep(jit, monotonic_ns);
    struct jit_process *process = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    if (process && process->before && monotonic_ns < process->exec_ns)
        return process->before;
    bool is_behind =
        !process || !process->read_ns || (jit->origin.is_live && monotonic_ns > process->read_ns);
    if (process && jit->origin.is_live && is_behind && notice_end(process))
        forget(jit, MOVE(process));
    if (!process) {
        process = jit_process_create(&jit->origin, pid);
        map_set_pointer(&jit->by_pid, (uint32_t)pid, process);
    }
    if (!process->first_sample_ns)
        process->first_sample_ns = monotonic_ns;
    bool is_dump_new = find_dump(process, maps);
    if (is_dump_new)
        process->dump_found_ns = monotonic_ns;
    if (is_dump_new || is_behind)
        jit_process_read_files(process, profile);
    return process;
}

void jit_note_exec(struct jit *jit, int32_t pid, uint64_t exec_ns, struct profile *profile)
{
    struct jit_process *before = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    /* Another source may have told of this exec already. */
    if (!before || !before->first_sample_ns || before->first_sample_ns > exec_ns)
        return;
    if (jit->origin.is_live) {
        jit_process_read_files(before, profile);
        before->ended_ns = before->read_ns;
    }
    jit_process_destroy(MOVE(before->before));
    struct jit_process *process = jit_process_create(&jit->origin, pid);
    process->before = before;
    process->exec_ns = exec_ns;
    if (jit->origin.is_live)
        process->exec_wall_ns = wall_ns_of(CLOCK_MONOTONIC, exec_ns);
    map_set_pointer(&jit->by_pid, (uint32_t)pid, process);
}

struct jit_process *jit_revisit(struct jit *jit, int32_t pid, uint64_t sample_ns, uint64_t now_ns,
                                struct profile *profile)
{
    struct jit_process *process = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    if (process && process->before && sample_ns < process->exec_ns)
        return process->before;
    if (process && process->read_ns < now_ns) {
        notice_end(process);
        jit_process_read_files(process, profile);
    }
    return process;
}

void jit_drop_binaries(struct jit *jit)
{
    if (jit->origin.is_live)
        sweep(jit, monotonic_ns());
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));)
        for (struct jit_process *process = map_entry_pointer(entry); process;
             process = process->before)
            jit_frames_deinit(&process->frames);
}

void jit_deinit(struct jit *jit)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));)
        jit_process_destroy(map_entry_pointer(entry));
    map_deinit(&jit->by_pid);
}
