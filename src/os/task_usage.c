#include "os/task_usage.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum { PROC_TIMEOUT_MS = 1000, STAT_BYTES = 1024, READER_STACK_BYTES = 256 * 1024 };

/* `stat` can block for ever, so a thread reads it. The last of the two to leave frees this. */
struct times_request {
    atomic_bool has_one_left;
    int done_fd;
    task_times_list tasks;
};

static void read_times(struct task_times *task)
{
    char path[64], text[STAT_BYTES] = "";
    if (task->is_thread)
        snprintf(path, sizeof path, "/proc/%d/task/%d/stat", task->id, task->id);
    else
        snprintf(path, sizeof path, "/proc/%d/stat", task->id);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *after_name =
        fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    uint64_t ticks[4], tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    if (!after_name || sscanf(after_name,
                              ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64
                              " %" SCNu64 " %" SCNu64,
                              &ticks[0], &ticks[1], &ticks[2], &ticks[3]) != 4)
        return;
    task->was_read = true;
    task->own = (struct cpu_time){.user_ns = ticks[0] * tick_ns, .system_ns = ticks[1] * tick_ns};
    if (!task->is_thread)
        task->reaped =
            (struct cpu_time){.user_ns = ticks[2] * tick_ns, .system_ns = ticks[3] * tick_ns};
}

static void request_destroy(struct times_request *request)
{
    fd_cleanup(&request->done_fd);
    vector_free(&request->tasks);
    free(request);
}

static void *serve_request(void *context)
{
    struct times_request *request = context;
    vector_each (task, &request->tasks)
        read_times(task);
    eventfd_write(request->done_fd, 1);
    if (atomic_exchange(&request->has_one_left, true))
        request_destroy(request);
    return NULL;
}

static bool start_reader(struct times_request *request, pthread_t *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, READER_STACK_BYTES);
    bool has_started = pthread_create(thread, &attributes, serve_request, request) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

bool task_usage_read_times(task_times_list *tasks)
{
    struct times_request *request = NEW(struct times_request);
    request->done_fd = eventfd(0, EFD_CLOEXEC);
    vector_each (task, tasks)
        vector_push(&request->tasks, *task);
    pthread_t thread;
    if (request->done_fd < 0 || !start_reader(request, &thread)) {
        request_destroy(request);
        return false;
    }
    struct pollfd done = {.fd = request->done_fd, .events = POLLIN};
    if (poll(&done, 1, PROC_TIMEOUT_MS) <= 0 && !atomic_exchange(&request->has_one_left, true)) {
        pthread_detach(thread);
        return false;
    }
    pthread_join(thread, NULL);
    for (size_t i = 0; i < tasks->count; i++)
        tasks->items[i] = request->tasks.items[i];
    request_destroy(request);
    return true;
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_usec * UINT64_C(1000);
}

struct cpu_time task_usage_of_reaped(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (struct cpu_time){.user_ns = timeval_ns(usage.ru_utime),
                             .system_ns = timeval_ns(usage.ru_stime)};
}

static void list_children(int32_t pid, id_list *out)
{
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        OWNED_MEMORY char *text = file_read_text("/proc/%d/task/%d/children", pid, *tid);
        for (char *rest = text, *word; (word = strsep(&rest, " ")) && *word;)
            vector_push(out, strtol(word, NULL, 10));
    }
}

typedef VECTOR(struct proc_status) status_list;

static void add_status(void *list, int32_t pid)
{
    struct proc_status status;
    if (proc_read_status(pid, pid, &status))
        vector_push((status_list *)list, status);
}

void task_usage_add_descendants(id_list *pids)
{
    /* Without CONFIG_PROC_CHILDREN, every process must be asked for its parent. */
    OWNED_VECTOR status_list all = {0};
    bool lists_children = access("/proc/thread-self/children", R_OK) == 0;
    if (!lists_children)
        proc_each_id("/proc", add_status, &all);
    SCOPED(map) struct map known = {0};
    vector_each (pid, pids)
        map_set(&known, *pid, true);
    for (size_t i = 0; i < pids->count; i++) {
        OWNED_VECTOR id_list children = {0};
        if (lists_children)
            list_children(pids->items[i], &children);
        vector_each (process, &all)
            if (process->parent_pid == pids->items[i])
                vector_push(&children, process->pid);
        vector_each (child, &children) {
            if (!map_get(&known, *child))
                vector_push(pids, *child);
            map_set(&known, *child, true);
        }
    }
}

/* A count that has shrunk is that of another thread with the same id. */
static uint64_t growth(struct map *by_tid, int32_t tid, uint64_t count)
{
    uint64_t before = map_get(by_tid, tid);
    map_set(by_tid, tid, count);
    return count >= before ? count - before : count;
}

bool schedule_totals_add(struct schedule_totals *totals, int32_t pid, int32_t tid)
{
    OWNED_MEMORY char *text = file_read_text("/proc/%d/task/%d/schedstat", pid, tid);
    uint64_t run_ns, runnable_ns;
    if (text && sscanf(text, "%" SCNu64 " %" SCNu64, &run_ns, &runnable_ns) == 2) {
        totals->run_ns += growth(&totals->run_by_tid, tid, run_ns);
        totals->runnable_ns += growth(&totals->runnable_by_tid, tid, runnable_ns);
    }
    struct proc_status status;
    return proc_read_status(pid, tid, &status) && status.state == 'R';
}

void schedule_totals_deinit(struct schedule_totals *totals)
{
    map_deinit(&totals->run_by_tid);
    map_deinit(&totals->runnable_by_tid);
}
