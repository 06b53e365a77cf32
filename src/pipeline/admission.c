#include "pipeline/admission.h"

#include "base/text.h"
#include "os/proc.h"

enum { EXEC_TRIES = 5, EXEC_PAUSE_US = 200 };

void admission_init(struct admission *admission, const struct admission_settings *settings)
{
    *admission =
        (struct admission){.settings = *settings, .gate.timeout_ms = settings->proc_timeout_ms};
}

void admission_deinit(struct admission *admission)
{
    map_deinit(&admission->additional);
    proc_gate_deinit(&admission->gate);
}

/* Records come late: by now the process may have called exec again, or its pid be another's. */
static bool is_still_the_same(const struct process *process)
{
    OWNED_MEMORY char *name = proc_read_comm(process->pid, process->pid);
    return name && (!*process->name || strcmp(name, process->name) == 0);
}

/* The kernel reports an exec before it has put the arguments in place. */
static bool may_be_in_exec(const struct process *process)
{
    struct proc_status status;
    return process->is_in_exec && proc_read_status(process->pid, process->pid, &status) &&
           (status.state == 'R' || status.state == 'D');
}

void admission_read_cmdline(struct admission *admission, struct process *process)
{
    SCOPED(buffer) struct buffer words = {0};
    for (int tries = 1;
         !proc_gate_cmdline(&admission->gate, process->pid, process->tasks->tid, &words) &&
         !proc_gate_cmdline(&admission->gate, process->pid, process->pid, &words);
         tries++) {
        if (tries == EXEC_TRIES || !may_be_in_exec(process))
            return;
        usleep(EXEC_PAUSE_US);
    }
    if (!is_still_the_same(process))
        return;
    process->cmdline.count = 0;
    buffer_put(&process->cmdline, words.items, words.count);
}

char *admission_cmdline_text(const struct process *process)
{
    const uint8_t *words = process->cmdline.items;
    size_t size = process->cmdline.count;
    /* Some programs pad a new title with spaces. */
    while (size && (!words[size - 1] || words[size - 1] == ' '))
        size--;
    char *text = memory_new(size + 1, 1);
    for (size_t at = 0; at < size; at++)
        text[at] = words[at] ? (char)words[at] : ' ';
    return text;
}

/* For a process that ended unread: its file where its name bears that out, else the name. */
static struct span guess_cmdline(const struct process *process)
{
    const char *path = deferred_maps_first_path(&process->deferred_maps);
    const char *program =
        *process->name && strncmp(text_file_name(path), process->name, KERNEL_COMM_LENGTH) == 0
            ? path
            : process->name;
    return (struct span){(const uint8_t *)program, strlen(program) + 1};
}

static bool is_kernel_thread(const struct process *process)
{
    if (process->is_in_exec || maps_count(&process->maps) || process->deferred_maps.count)
        return false;
    struct proc_stat stat;
    return !process->pid || (!process->cmdline.count && proc_read_stat(process->pid, &stat) &&
                             stat.is_kernel_thread);
}

bool admission_admits(struct admission *admission, struct process *process)
{
    if (!admission->settings.scope)
        return true;
    if (process->verdict == SCOPE_UNJUDGED) {
        /* Again, as servers and Android's zygote rewrite it after a fork. */
        if (!admission->settings.skips_cmdlines)
            admission_read_cmdline(admission, process);
        if (proc_gate_is_stuck(&admission->gate, process->pid))
            return false;
        struct scope_subject subject = {.pid = process->pid,
                                        .cmdline = process->cmdline.count
                                                       ? buffer_span(&process->cmdline)
                                                       : guess_cmdline(process),
                                        .is_kernel_thread = is_kernel_thread(process),
                                        .has_kernel_frames = admission->settings.has_kernel_frames};
        process->verdict = scope_admits(admission->settings.scope, &subject, &admission->additional)
                               ? SCOPE_IN
                               : SCOPE_OUT;
    }
    return process->verdict == SCOPE_IN;
}
