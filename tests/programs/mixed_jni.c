/* The native methods of Mixed.java. */
#include <stdint.h>
#include <time.h>

/* Places in JNIEnv's table, by the JNI specification, so that this needs no JDK's headers. */
enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_VOID_METHOD = 141 };

static int64_t cpu_nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin_for_100_microseconds(void)
{
    for (int64_t end = cpu_nanos() + 100000; cpu_nanos() < end;)
        for (volatile int i = 0; i < 5000; i++) {
        }
}

int64_t Java_Mixed_cpuNanos(void)
{
    return cpu_nanos();
}

void Java_Mixed_spinLeft(void)
{
    spin_for_100_microseconds();
}

void Java_Mixed_spinRight(void)
{
    spin_for_100_microseconds();
}

void Java_Mixed_callBack(void ***env, void *type)
{
    void *(*find)(void *, void *, const char *, const char *) = (*env)[GET_STATIC_METHOD_ID];
    void (*call)(void *, void *, void *, ...) = (*env)[CALL_STATIC_VOID_METHOD];
    call(env, type, find(env, type, "calledBack", "()V"));
}
