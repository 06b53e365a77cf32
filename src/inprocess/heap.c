/* The start and the end of a process whose heap is sampled. The rest of its life is the sampler's.
 */
#include "inprocess/guard.h"
#include "inprocess/heap_allocators.h"
#include "inprocess/heap_malloc.h"
#include "inprocess/heap_messages.h"
#include "inprocess/heap_python.h"
#include "inprocess/heap_recorder.h"
#include "inprocess/heap_sampling.h"
#include "inprocess/interpose.h"
#include "inprocess/sampler.h"
#include "inprocess/sampler_mappings.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Each sanitizer that has an allocator of its own defines one of these. */
__attribute__((weak)) void __asan_init(void), __hwasan_init(void), __lsan_init(void),
    __msan_init(void), __tsan_init(void);
int __cxa_atexit(void (*run)(void *), void *argument, void *library);

DEFINE_NEXT(_exit)

static bool is_sanitized(void)
{
    return __asan_init || __hwasan_init || __lsan_init || __msan_init || __tsan_init;
}

static void begin_sampling(void)
{
    heap_recorder_begin();
    heap_sampling_restart();
}

/* The engine would notice too late: by then the next process of a script has a heap. */
static void announce_exit(void *unused)
{
    (void)unused;
    if (heap_sampling_is_on() && sampler_is_active() && heap_messages_are_wanted())
        heap_send(SAMPLER_EXITING, &(struct sampler_heap_change){0});
}

static void refuse_sanitizer(void)
{
    if (sampler_is_active())
        sampler_count_unsampled(UNSAMPLED_SANITIZER);
    heap_recorder_set_door(DOOR_SANITIZER, false);
}

/* False if the heap is not to be sampled, now or later. */
static bool prepare(void)
{
    if (is_sanitized()) {
        refuse_sanitizer();
        return false;
    }
    bool stands_by =
        sampler_stand_by(getenv(SAMPLER_VARIABLE) ?: getenv(HEAP_FILTERS_VARIABLE) ?: "");
    if (!sampler_is_active())
        return false;
    bool has_own_malloc = !heap_malloc_is_in_use();
    if (has_own_malloc) {
        sampler_count_unsampled(UNSAMPLED_OWN_MALLOC);
    } else {
        heap_allocators_find();
        heap_allocators_follow_loader();
        heap_python_wrap();
    }
    pthread_atfork(NULL, NULL, begin_sampling);
    /* It belongs to no library and is the first, so it runs after all destructors. */
    __cxa_atexit(announce_exit, NULL, NULL);
    heap_recorder_set_door(stands_by ? DOOR_OPEN : DOOR_SIGNAL_ENGINE, has_own_malloc);
    return true;
}

static void begin(void)
{
    int saved_errno = errno;
    sampler_attach();
    if (prepare())
        begin_sampling();
    errno = saved_errno;
}

__attribute__((constructor)) static void begin_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, begin);
}

/*
 * In place of the sampler's. Other libraries' constructors run before ours, and allocate. Their
 * first malloc() is no place to begin, as libc may have called it with a lock held.
 */
EXPORTED void __gmon_start__(void);
void __gmon_start__(void)
{
    if (environ && !is_sanitized())
        begin_once();
    if (sampler_has_joined() && !sampler_is_at_work)
        heap_allocators_follow_loader();
    sampler_follow_loader();
}

INTERPOSE(void, _exit, int status)
{
    announce_exit(NULL);
    next__exit()(status);
}

INTERPOSE(void, _Exit, int status)
{
    interposed__exit(status);
}
