#include "engine/stack_reader.h"

#include "base/clock.h"
#include "os/proc.h"
#include "os/thread.h"
#include "os/time_namespace.h"

#include <pthread.h>

/* When every read has taken this long, another thread takes the next request. */
#define SLOW_READ_NS (5 * NS_PER_MS)
#define HUNG_READ_NS NS_PER_SECOND

/* One process may hang under all its threads, and must leave readers for the others. */
enum { MAX_THREADS = 64, MAX_READS_PER_PROCESS = 8 };

struct read_request {
    int32_t pid, tid;
};

struct active_read {
    int32_t pid; /* 0 for a free slot */
    uint64_t start_ns;
};

typedef VECTOR(struct stack_read) read_list;

struct stack_reader {
    int clock;
    size_t stack_bytes;

    pthread_mutex_t lock; /* for all that follows; never held during a read */
    pthread_cond_t has_work;
    VECTOR(struct read_request) requests;
    struct active_read active[MAX_THREADS];
    read_list ended;
    size_t thread_count, active_count;
    bool is_destroyed;
};

struct stack_reader *stack_reader_create(int clock, size_t stack_bytes)
{
    struct stack_reader *reader = NEW(struct stack_reader);
    reader->clock = clock;
    reader->stack_bytes = stack_bytes;
    pthread_mutex_init(&reader->lock, NULL);
    pthread_cond_init(&reader->has_work, NULL);
    return reader;
}

static void read_list_free(read_list *reads)
{
    vector_each (read, reads)
        buffer_deinit(&read->stack);
    vector_free(reads);
}

/* The last to leave frees it. */
static void unlock_and_leave(struct stack_reader *reader)
{
    bool is_last = reader->is_destroyed && !reader->thread_count;
    pthread_mutex_unlock(&reader->lock);
    if (!is_last)
        return;
    read_list_free(&reader->ended);
    vector_free(&reader->requests);
    pthread_cond_destroy(&reader->has_work);
    pthread_mutex_destroy(&reader->lock);
    free(reader);
}

void stack_reader_destroy(struct stack_reader *reader)
{
    if (!reader)
        return;
    pthread_mutex_lock(&reader->lock);
    reader->is_destroyed = true;
    pthread_cond_broadcast(&reader->has_work);
    unlock_and_leave(reader);
}

static size_t count_reads_of(const struct stack_reader *reader, int32_t pid)
{
    size_t count = 0;
    for (size_t slot = 0; slot < MAX_THREADS; slot++)
        count += reader->active[slot].pid == pid;
    return count;
}

static bool has_read_younger_than(const struct stack_reader *reader, uint64_t age_ns)
{
    uint64_t now = monotonic_ns();
    for (size_t slot = 0; slot < MAX_THREADS; slot++)
        if (reader->active[slot].pid && now - reader->active[slot].start_ns < age_ns)
            return true;
    return false;
}

/* The newest come first, as their waits are the likeliest to be short. */
static struct read_request *next_request(struct stack_reader *reader)
{
    int32_t full_pid = 0;
    for (size_t at = reader->requests.count; at--;) {
        struct read_request *request = &reader->requests.items[at];
        if (request->pid != full_pid &&
            count_reads_of(reader, request->pid) < MAX_READS_PER_PROCESS)
            return request;
        full_pid = request->pid;
    }
    return NULL;
}

static void read_stack(const struct stack_reader *reader, struct stack_read *read)
{
    SCOPED(buffer) struct buffer bytes = {0};
    read->start_ns = perf_clock_ns(reader->clock);
    if (proc_read_blocked_registers(read->pid, read->tid, &read->sp, &read->pc))
        proc_read_memory(read->tid, read->sp, reader->stack_bytes, &bytes);
    read->end_ns = perf_clock_ns(reader->clock);
    buffer_put(&read->stack, bytes.items, bytes.count); /* Most stacks fill little of the room. */
}

static void serve(struct stack_reader *reader, struct read_request *request)
{
    struct stack_read read = {.pid = request->pid, .tid = request->tid};
    *request = reader->requests.items[--reader->requests.count];
    struct active_read *slot = reader->active;
    while (slot->pid)
        slot++;
    *slot = (struct active_read){.pid = read.pid, .start_ns = monotonic_ns()};
    reader->active_count++;
    pthread_mutex_unlock(&reader->lock);
    read_stack(reader, &read);
    pthread_mutex_lock(&reader->lock);
    reader->active_count--;
    slot->pid = 0;
    vector_push(&reader->ended, read);
}

static void *keep_reading(void *context)
{
    struct stack_reader *reader = context;
    pthread_mutex_lock(&reader->lock);
    while (!reader->is_destroyed) {
        struct read_request *request = next_request(reader);
        if (request)
            serve(reader, request);
        else if (reader->thread_count - reader->active_count > 1)
            break; /* One idle thread is enough. */
        else
            pthread_cond_wait(&reader->has_work, &reader->lock);
    }
    reader->thread_count--;
    unlock_and_leave(reader);
    return NULL;
}

void stack_reader_request(struct stack_reader *reader, int32_t pid, int32_t tid)
{
    pthread_mutex_lock(&reader->lock);
    vector_push(&reader->requests, (struct read_request){.pid = pid, .tid = tid});
    pthread_mutex_unlock(&reader->lock);
}

void stack_reader_dispatch(struct stack_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    bool needs_thread = next_request(reader) && !has_read_younger_than(reader, SLOW_READ_NS);
    if (needs_thread && reader->thread_count == reader->active_count &&
        reader->thread_count < MAX_THREADS)
        reader->thread_count += thread_start_detached(keep_reading, reader);
    pthread_mutex_unlock(&reader->lock);
    if (needs_thread)
        pthread_cond_signal(&reader->has_work);
}

bool stack_reader_collect(struct stack_reader *reader,
                          void (*each)(void *context, const struct stack_read *read), void *context)
{
    pthread_mutex_lock(&reader->lock);
    read_list ended = reader->ended;
    reader->ended = (read_list){0};
    bool is_busy = has_read_younger_than(reader, HUNG_READ_NS) ||
                   (reader->thread_count > reader->active_count && next_request(reader));
    pthread_mutex_unlock(&reader->lock);
    vector_each (read, &ended)
        each(context, read);
    read_list_free(&ended);
    return is_busy;
}
