#include "process/live_memory.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>

#define PROBE_HOLDS_NS (10 * NS_PER_MS)

/* The trip to another thread costs several times the read, so only the first of a burst takes it.
 */
static bool is_stuck(struct live_memory *live, uint64_t address)
{
    if (monotonic_ns() - live->probed_ns > PROBE_HOLDS_NS) {
        SCOPED(buffer) struct buffer byte = {0};
        proc_gate_memory(live->gate, live->pid, live->tid, address, 1, &byte);
        live->probed_ns = monotonic_ns();
    }
    return proc_gate_is_stuck(live->gate, live->pid);
}

static int open_by_thread(struct live_memory *live, int32_t tid)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/task/%d/mem", live->pid, tid);
    live->fd = open(path, O_RDONLY | O_CLOEXEC);
    return live->fd < 0 ? errno : 0;
}

/* Either thread can have exited while the others go on. */
static int open_memory(struct live_memory *live)
{
    int code = open_by_thread(live, live->tid);
    code = code ? open_by_thread(live, live->pid) : 0;
    if (code != EACCES && code != EPERM)
        return code == ENOENT ? ESRCH : code;
    /* The file of a process that has exited belongs to root. */
    struct proc_status status;
    bool lives = proc_read_status(live->pid, live->tid, &status) && status.state != 'Z' &&
                 status.state != 'X';
    return lives ? EPERM : ESRCH;
}

static int read_memory(void *context, uint64_t address, uint8_t *out, size_t size)
{
    struct live_memory *live = context;
    if (is_stuck(live, address))
        return EAGAIN;
    int code = live->fd < 0 ? open_memory(live) : 0;
    if (code)
        return code;
    ssize_t count = pread(live->fd, out, size, (off_t)address);
    return count == (ssize_t)size ? 0 : count ? EFAULT : ESRCH;
}

struct live_memory *live_memory_create(struct proc_gate *gate, int32_t pid)
{
    struct live_memory *live = NEW(struct live_memory);
    *live = (struct live_memory){.memory.source = {.context = live, .read = read_memory},
                                 .pid = pid,
                                 .tid = pid,
                                 .fd = -1,
                                 .gate = gate};
    return live;
}

void live_memory_destroy(struct live_memory *live)
{
    if (!live)
        return;
    process_memory_deinit(&live->memory);
    fd_cleanup(&live->fd);
    free(live);
}
