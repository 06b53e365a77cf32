#include "os/proc.h"

#include "base/file.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>

enum { PF_KTHREAD = 0x200000, CMDLINE_BYTES = 4096, LISTING_BYTES = 32768, STAT_BYTES = 1024 };

void proc_each_id(const char *directory, void (*each)(void *context, int32_t id), void *context)
{
    OWNED_FD int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char block[LISTING_BYTES];
    for (ssize_t size; (size = getdents64(fd, block, sizeof block)) > 0;) {
        for (const char *at = block; at < block + size;) {
            const struct dirent64 *entry = (const struct dirent64 *)at;
            uint64_t id;
            if (text_to_uint(entry->d_name, &id))
                each(context, id);
            at += entry->d_reclen;
        }
    }
}

static void add_id(void *list, int32_t id)
{
    vector_push((id_list *)list, id);
}

void proc_list_ids(const char *directory, id_list *out)
{
    proc_each_id(directory, add_id, out);
}

void proc_list_threads(int32_t pid, id_list *out)
{
    OWNED_MEMORY char *directory = string_format("/proc/%d/task", pid);
    proc_list_ids(directory, out);
}

int32_t proc_process_of(int32_t tid)
{
    static const char label[] = "\nTgid:";
    OWNED_MEMORY char *text = file_read_text("/proc/%d/status", tid);
    const char *line = text ? strstr(text, label) : NULL;
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

int proc_open_status(int32_t pid, int32_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* True for the last line that is wanted. */
static bool parse_status_line(const char *line, struct proc_status *out)
{
    if (text_starts_with(line, "State:"))
        sscanf(line, "State: %c", &out->state);
    else if (text_starts_with(line, "Pid:"))
        sscanf(line, "Pid: %d", &out->pid);
    else if (text_starts_with(line, "PPid:"))
        sscanf(line, "PPid: %d", &out->parent_pid);
    return text_starts_with(line, "Threads:") &&
           sscanf(line, "Threads: %d", &out->thread_count) == 1;
}

/* In blocks, since the list of groups before `Threads` can be of any length. */
bool proc_read_open_status(int fd, struct proc_status *out)
{
    char block[4096], line[32];
    size_t length = 0;
    *out = (struct proc_status){0};
    for (ssize_t size, offset = 0; (size = pread(fd, block, sizeof block, offset)) > 0;
         offset += size) {
        for (const char *at = block; at < block + size; at++) {
            if (*at != '\n') {
                line[length] = *at;
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = 0;
            length = 0;
            if (parse_status_line(line, out))
                return true;
        }
    }
    return false;
}

bool proc_read_status(int32_t pid, int32_t tid, struct proc_status *out)
{
    OWNED_FD int fd = proc_open_status(pid, tid);
    return proc_read_open_status(fd, out);
}

bool proc_read_stat(int32_t pid, struct proc_stat *out)
{
    return proc_read_thread_stat(pid, pid, out);
}

bool proc_read_thread_stat(int32_t pid, int32_t tid, struct proc_stat *out)
{
    char path[64], text[STAT_BYTES] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, tid);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return false;
    /* The name before it may hold anything, parentheses too. */
    const char *after_name = strrchr(text, ')');
    unsigned flags;
    if (!after_name ||
        sscanf(
            after_name,
            ") %*s %*s %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
            &flags, &out->start_ticks) != 2)
        return false;
    out->is_kernel_thread = flags & PF_KTHREAD;
    return true;
}

bool proc_read_run_time(int32_t pid, int32_t tid, uint64_t *ns)
{
    OWNED_MEMORY char *text = file_read_text("/proc/%d/task/%d/schedstat", pid, tid);
    return text && sscanf(text, "%" SCNu64, ns) == 1;
}

char *proc_read_comm(int32_t pid, int32_t tid)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/task/%d/comm", pid, tid);
    SCOPED(buffer) struct buffer name = {0};
    if (error_discard(file_read(path, &name)))
        return NULL;
    /* The kernel adds one newline. Any other blank at the end is the name's own. */
    if (name.count && name.items[name.count - 1] == '\n')
        name.count--;
    return string_copy(buffer_text(&name));
}

bool proc_read_cmdline(int32_t pid, int32_t tid, struct buffer *out)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/task/%d/cmdline", pid, tid);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    vector_reserve(out, CMDLINE_BYTES);
    ssize_t count = fd < 0 ? 0 : read(fd, out->items, CMDLINE_BYTES);
    out->count = MAX(count, 0);
    return out->count;
}

bool proc_read_environment(int32_t pid, int32_t tid, struct buffer *out)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/task/%d/environ", pid, tid);
    out->count = 0;
    return !error_discard(file_read(path, out)) && out->count;
}

bool proc_read_blocked_registers(int32_t pid, int32_t tid, uint64_t *sp, uint64_t *pc)
{
    /* The two come last, after the call and its arguments. Otherwise it says "running". */
    OWNED_MEMORY char *text = file_read_text("/proc/%d/task/%d/syscall", pid, tid);
    char *last = text ? strrchr(text, ' ') : NULL;
    char *before = last ? memrchr(text, ' ', last - text) : NULL;
    return before && sscanf(before, "%" SCNx64 " %" SCNx64, sp, pc) == 2 && *sp;
}

/*
 * Not /proc/PID/mem, which waits for a page with the process's memory lock held: a page that never
 * came would stop its every mmap().
 */
bool proc_read_memory(int32_t tid, uint64_t address, size_t size, struct buffer *out)
{
    vector_reserve(out, size);
    struct iovec here = {.iov_base = out->items, .iov_len = size};
    struct iovec there = {.iov_base = (void *)(uintptr_t)address, .iov_len = size};
    ssize_t count =
        (uintptr_t)address == address ? process_vm_readv(tid, &here, 1, &there, 1, 0) : 0;
    out->count = MAX(count, 0);
    return out->count;
}

static uint64_t status_kb(const char *status, const char *label)
{
    const char *line = status ? strstr(status, label) : NULL;
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

bool proc_read_rss(int32_t pid, uint64_t *anon_bytes, uint64_t *file_bytes)
{
    OWNED_MEMORY char *status = file_read_text("/proc/%d/status", pid);
    *anon_bytes = status_kb(status, "\nRssAnon:") << 10;
    *file_bytes = status_kb(status, "\nRssFile:") << 10;
    /* A first thread that has exited shows no memory, although others may run on. */
    return status && (!strstr(status, "\nState:\tZ") || status_kb(status, "\nThreads:") > 1);
}

uint64_t proc_own_memory_kb(void)
{
    OWNED_MEMORY char *status = file_read_text("/proc/self/status");
    return status_kb(status, "\nRssAnon:") + status_kb(status, "\nVmSwap:");
}

bool proc_read_maps_text(int32_t pid, int32_t tid, struct buffer *out)
{
    /* Through the thread, as a leader that has exited shows no mappings. */
    OWNED_MEMORY char *path = string_format("/proc/%d/task/%d/maps", pid, tid);
    out->count = 0;
    return !error_discard(file_read(path, out)) && out->count;
}
