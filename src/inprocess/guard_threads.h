/* Lets a library prepare each thread that the program starts. */
#pragma once

#include <pthread.h>
#include <stdint.h>

struct thread_start;

/** For a thread that is to call @p prepare with @p inherited first. NULL without memory. */
struct thread_start *guard_allocate_start(void (*prepare)(uint64_t inherited), uint64_t inherited);
/** libc's pthread_create(). It takes over @p start, which may be NULL. */
int guard_create_thread(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument, struct thread_start *start);
