/*
 * Work that the first thread to need it does, while the others wait. Unlike pthread_once(), it
 * belongs to an object, and costs one load once it is done. Zero is work not yet done.
 *
 *     if (once_begin(&once)) { ...; once_end(&once); }
 */
#pragma once

#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>

struct once {
    atomic_bool is_done;
    pthread_mutex_t lock; /* PTHREAD_MUTEX_INITIALIZER is zero in every Linux libc */
};

/** True if the caller is to do the work, and then call once_end(). */
static inline bool once_begin(struct once *once)
{
    if (LIKELY(atomic_load_explicit(&once->is_done, memory_order_acquire)))
        return false;
    pthread_mutex_lock(&once->lock);
    if (!atomic_load_explicit(&once->is_done, memory_order_relaxed))
        return true;
    pthread_mutex_unlock(&once->lock);
    return false;
}

static inline void once_end(struct once *once)
{
    atomic_store_explicit(&once->is_done, true, memory_order_release);
    pthread_mutex_unlock(&once->lock);
}
