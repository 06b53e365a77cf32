#include "inprocess/heap_recorder.h"

#include "inprocess/sampler.h"
#include "inprocess/sampler_exec.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

/* From linux/futex.h. */
enum { OWNER_DIED = 1 << 30 };

static struct heap_door door = {HEAP_DOOR_MAGIC, SAMPLER_MAGIC, sizeof(void *)};
static atomic_uint knocks_answered;
static atomic_bool has_begun, is_answering;
static bool is_malloc_unseen;
/* True, but in a child that was forked behind libc's back. It spares each message a getpid(). */
static volatile bool *is_same_process = &(bool){false};

void heap_recorder_set_door(enum heap_door_state state, bool has_own_malloc)
{
    strncpy(door.channel_name, sampler_channel_name(), sizeof door.channel_name - 1);
    is_malloc_unseen = has_own_malloc;
    door.state = state;
}

static void mark_process(void)
{
    static bool is_mapped;
    if (!is_mapped) {
        void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        is_mapped = page != MAP_FAILED && madvise(page, 1, MADV_WIPEONFORK) == 0;
        is_same_process = is_mapped ? page : is_same_process;
    }
    *is_same_process = is_mapped;
}

void heap_recorder_begin(void)
{
    int saved_errno = errno;
    is_answering = has_begun = false;
    if (sampler_has_joined()) {
        mark_process();
        has_begun = true;
    }
    errno = saved_errno;
}

/* malloc() is no point of cancellation, and open() is one. */
static void answer(void)
{
    if (sampler_is_at_work || !sampler_is_active() || atomic_exchange(&is_answering, true))
        return;
    int saved_errno = errno, cancellation;
    sampler_is_at_work = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    unsigned knocks = door.knocks;
    char name[sizeof door.channel_name] = "";
    memcpy(name, door.channel_name, sizeof name - 1);
    if (knocks != knocks_answered && sampler_rejoin(name, door.invited_pid) && is_malloc_unseen)
        sampler_count_unsampled(UNSAMPLED_OWN_MALLOC);
    knocks_answered = knocks;
    pthread_setcancelstate(cancellation, NULL);
    sampler_is_at_work = false;
    is_answering = false;
    errno = saved_errno;
}

static bool is_open(struct sampler_channel *channel)
{
    if (channel->reader_tid == OWNER_DIED && !channel->is_closed)
        channel->is_closed = true;
    return !channel->is_closed;
}

uint64_t heap_recorder_interval(void)
{
    if (!has_begun || !sampler_has_joined())
        return 0;
    if (door.knocks != knocks_answered)
        answer();
    struct sampler_channel *channel = sampler_joined_channel();
    return is_open(channel) ? channel->heap_interval : 0;
}

bool heap_recorder_listens(void)
{
    return sampler_has_joined() && is_open(sampler_joined_channel()) &&
           (*is_same_process || sampler_is_active());
}
