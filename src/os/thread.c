#include "os/thread.h"

#include <pthread.h>

enum { STACK_BYTES = 256 * 1024 };

bool thread_start_detached(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int code = pthread_create(&(pthread_t){0}, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return code == 0;
}
