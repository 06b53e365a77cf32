#include "perf/lease.h"

#include <stdatomic.h>

struct lease {
    const uint8_t *_Atomic bytes;
    size_t size;
    lease_release *release; /* or NULL */
    void *context;

    /* While it is in a ring. */
    struct lender *_Atomic lender;
    struct lease *older, *newer;
    uint64_t position;
};

struct lease *lease_create(struct span bytes, lease_release *release, void *context)
{
    struct lease *lease = memory_resize(NULL, 1, sizeof *lease);
    *lease = (struct lease){
        .bytes = bytes.bytes, .size = bytes.size, .release = release, .context = context};
    return lease;
}

static void free_copy(void *context __attribute__((unused)), struct span bytes)
{
    free((void *)bytes.bytes);
}

struct lease *lease_of_copy(struct span bytes)
{
    return lease_create((struct span){memory_copy(bytes.bytes, bytes.size), bytes.size}, free_copy,
                        NULL);
}

struct shared_copy {
    atomic_size_t holders;
    size_t size;
    uint8_t bytes[];
};

void shared_copy_release(struct shared_copy *copy)
{
    if (copy && --copy->holders == 0)
        free(copy);
}

static void release_shared(void *copy, struct span bytes __attribute__((unused)))
{
    shared_copy_release(copy);
}

struct lease *lease_of_shared_copy(struct span bytes, struct shared_copy **last)
{
    struct shared_copy *copy = *last;
    if (!copy || copy->size != bytes.size || memcmp(copy->bytes, bytes.bytes, bytes.size) != 0) {
        shared_copy_release(copy);
        *last = copy = memory_resize(NULL, 1, sizeof *copy + bytes.size);
        atomic_init(&copy->holders, 1);
        copy->size = bytes.size;
        memcpy(copy->bytes, bytes.bytes, bytes.size);
    }
    copy->holders++;
    return lease_create((struct span){copy->bytes, copy->size}, release_shared, copy);
}

struct lease *lender_lend(struct lender *lender, struct span bytes)
{
    struct lease *lease = lease_create(bytes, NULL, NULL);
    atomic_init(&lease->lender, lender);
    pthread_mutex_lock(&lender->lock);
    lease->position = lender->read_until;
    lease->older = lender->newest;
    *(lease->older ? &lease->older->newer : &lender->oldest) = lease;
    lender->newest = lease;
    pthread_mutex_unlock(&lender->lock);
    return lease;
}

static void publish_tail(struct lender *lender)
{
    __atomic_store_n(lender->tail, lender->oldest ? lender->oldest->position : lender->read_until,
                     __ATOMIC_RELEASE);
}

static void unlink_lease(struct lender *lender, struct lease *lease)
{
    *(lease->older ? &lease->older->newer : &lender->oldest) = lease->newer;
    *(lease->newer ? &lease->newer->older : &lender->newest) = lease->older;
    publish_tail(lender);
}

void lender_advance(struct lender *lender, uint64_t position)
{
    pthread_mutex_lock(&lender->lock);
    lender->read_until = position;
    publish_tail(lender);
    pthread_mutex_unlock(&lender->lock);
}

bool lender_recall(struct lender *lender)
{
    pthread_mutex_lock(&lender->lock);
    bool has_lent = lender->oldest;
    for (struct lease *lease; (lease = lender->oldest);) {
        lease->bytes = memory_copy(lease->bytes, lease->size);
        lease->release = free_copy;
        unlink_lease(lender, lease);
        /* Last, as its holder may free it from here on. */
        lease->lender = NULL;
    }
    pthread_mutex_unlock(&lender->lock);
    return has_lent;
}

struct span lease_bytes(const struct lease *lease)
{
    return (struct span){lease->bytes, lease->size};
}

bool lease_has_moved(const struct lease *lease, struct span bytes)
{
    /* The reads of the bytes must not come after this one. ThreadSanitizer knows no fences. */
#ifndef __SANITIZE_THREAD__
    atomic_thread_fence(memory_order_acquire);
#endif
    return lease->bytes != bytes.bytes;
}

void lease_return(struct lease *lease)
{
    if (!lease)
        return;
    struct lender *lender = lease->lender;
    if (lender) {
        pthread_mutex_lock(&lender->lock);
        if (lease->lender)
            unlink_lease(lender, lease);
        pthread_mutex_unlock(&lender->lock);
    }
    if (lease->release)
        lease->release(lease->context, lease_bytes(lease));
    free(lease);
}
