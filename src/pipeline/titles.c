#include "pipeline/titles.h"

#include "base/clock.h"
#include "profile/parallel.h"

/* The pause doubles while a title stays the same. */
#define SHORTEST_PAUSE_NS (20 * NS_PER_MS)
#define LONGEST_PAUSE_NS (640 * NS_PER_MS)
/* Between any two reads but a process's first. It bounds the cost of many busy processes. */
#define READ_GAP_NS (5 * NS_PER_MS)

enum { RESTLESS_CHANGES = 3 };

/* A title is read later than its sample, when a server is mostly back to "idle". */
static bool shows_other_work(const struct process *process)
{
    struct proc_status status;
    return process->title_changes >= RESTLESS_CHANGES &&
           proc_read_status(process->pid, process->pid, &status) && status.thread_count == 1 &&
           status.state != 'R';
}

bool title_refresh(struct admission *admission, struct process *process, uint64_t now_ns)
{
    if (admission->settings.skips_cmdlines) {
        process->title_due_ns = UINT64_MAX;
        return false;
    }
    if (process->title_due_ns && now_ns < admission->next_title_ns)
        return false;
    admission->next_title_ns = now_ns + READ_GAP_NS;
    if (shows_other_work(process)) {
        process->title_due_ns = now_ns + SHORTEST_PAUSE_NS;
        return false;
    }
    OWNED_MEMORY char *before = admission_cmdline_text(process);
    admission_read_cmdline(admission, process);
    OWNED_MEMORY char *after = admission_cmdline_text(process);
    /* A scope has just read it, to judge the process, and told nobody. */
    bool has_changed =
        strcmp(before, after) != 0 || (admission->settings.scope && !process->title_due_ns);
    process->title_pause_ns = has_changed || !process->title_pause_ns
                                  ? SHORTEST_PAUSE_NS
                                  : MIN(2 * process->title_pause_ns, LONGEST_PAUSE_NS);
    process->title_due_ns = now_ns + process->title_pause_ns;
    process->title_changes += has_changed;
    return has_changed;
}

void title_note_mapping(struct admission *admission, struct process *process, const char *path)
{
    SCOPED(buffer) struct buffer environment = {0};
    if (process->rank || parallel_runtime_of(path) != PARALLEL_MPI ||
        !proc_gate_environment(&admission->gate, process->pid, process->pid, &environment))
        return;
    process->rank = parallel_rank_in(buffer_span(&environment)) + 1;
    process->renamings++;
}
