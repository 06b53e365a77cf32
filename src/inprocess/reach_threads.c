#include "inprocess/reach_threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static size_t position_of(const struct timed_threads *threads, pid_t tid)
{
    size_t low = 0;
    for (size_t high = threads->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (threads->items[middle].tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int sonde_threads_add(struct timed_threads *threads, pid_t tid)
{
    size_t at = position_of(threads, tid);
    if (at < threads->count && threads->items[at].tid == tid) {
        threads->items[at].is_listed = true;
        return 0;
    }
    if (threads->count == threads->capacity) {
        size_t capacity = threads->capacity * 2 + 16;
        struct timed_thread *items = realloc(threads->items, capacity * sizeof *items);
        if (!items)
            return ENOMEM;
        threads->items = items;
        threads->capacity = capacity;
    }
    struct timed_thread thread = {.tid = tid, .is_listed = true};
    int code = sonde_thread_timer_start(tid, threads->signal, threads->interval_ns, &thread.timer);
    if (code)
        return code;
    memmove(threads->items + at + 1, threads->items + at, (threads->count - at) * sizeof thread);
    threads->items[at] = thread;
    threads->count++;
    threads->started++;
    return 0;
}

static void drop_unlisted(struct timed_threads *threads)
{
    size_t kept = 0;
    for (size_t i = 0; i < threads->count; i++) {
        if (threads->items[i].is_listed)
            threads->items[kept++] = threads->items[i];
        else
            timer_delete(threads->items[i].timer);
    }
    threads->count = kept;
}

int sonde_threads_refresh(struct timed_threads *threads, pid_t except)
{
    DIR *directory = opendir("/proc/self/task");
    if (!directory)
        return errno;
    for (size_t i = 0; i < threads->count; i++)
        threads->items[i].is_listed = false;
    for (struct dirent *entry; (entry = readdir(directory));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        /* One that fails has just ended, or is tried again next time. */
        if (tid > 0 && tid != except)
            sonde_threads_add(threads, tid);
    }
    closedir(directory);
    drop_unlisted(threads);
    return 0;
}

bool sonde_threads_have_ended(const struct timed_threads *threads)
{
    enum { STATE = 0, THREAD_COUNT = 17 }; /* fields after the name */
    if (threads->count > 1)
        return false;
    char status[512] = "";
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, status, sizeof status - 1);
    close(fd);
    const char *field = size > 0 ? strrchr(status, ')') : NULL;
    if (!field || strncmp(field, ") Z", 3) != 0)
        return false;
    for (int i = STATE; field && i <= THREAD_COUNT; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) == 2;
}

void sonde_threads_stop(struct timed_threads *threads)
{
    while (threads->count)
        timer_delete(threads->items[--threads->count].timer);
}
