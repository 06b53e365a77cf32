#include "inprocess/guard_threads.h"

#include "inprocess/interpose.h"

#include <stdlib.h>

struct thread_start {
    void *(*run)(void *);
    void *argument;
    void (*prepare)(uint64_t inherited);
    uint64_t inherited;
};

DEFINE_NEXT(pthread_create)

__attribute__((noinline)) static struct thread_start begin_thread(struct thread_start *allocated)
{
    struct thread_start start = *allocated;
    free(allocated);
    start.prepare(start.inherited);
    return start;
}

/* It ends in a tail call, and so appears in no stack. */
static void *run_thread(void *allocated)
{
    struct thread_start start = begin_thread(allocated);
    return start.run(start.argument);
}

struct thread_start *guard_allocate_start(void (*prepare)(uint64_t inherited), uint64_t inherited)
{
    struct thread_start *start = malloc(sizeof *start);
    if (start)
        *start = (struct thread_start){.prepare = prepare, .inherited = inherited};
    return start;
}

int guard_create_thread(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument, struct thread_start *start)
{
    if (!start)
        return next_pthread_create()(out, attributes, run, argument);
    start->run = run;
    start->argument = argument;
    int code = next_pthread_create()(out, attributes, run_thread, start);
    if (code)
        free(start);
    return code;
}
