/* The native methods of Mixed.java. */
#include <jni.h>
#include <time.h>

static jlong cpu_nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin_for_100_microseconds(void)
{
    for (jlong end = cpu_nanos() + 100000; cpu_nanos() < end;)
        for (volatile int i = 0; i < 5000; i++) {
        }
}

JNIEXPORT jlong Java_Mixed_cpuNanos(JNIEnv *env, jclass type)
{
    return cpu_nanos();
}

JNIEXPORT __attribute__((no_icf)) void Java_Mixed_spinLeft(JNIEnv *env, jclass type)
{
    spin_for_100_microseconds();
}

JNIEXPORT __attribute__((no_icf)) void Java_Mixed_spinRight(JNIEnv *env, jclass type)
{
    spin_for_100_microseconds();
}

JNIEXPORT void Java_Mixed_callBack(JNIEnv *env, jclass type)
{
    (*env)->CallStaticVoidMethod(env, type,
                                 (*env)->GetStaticMethodID(env, type, "calledBack", "()V"));
    (*env)->ExceptionCheck(env);
}
