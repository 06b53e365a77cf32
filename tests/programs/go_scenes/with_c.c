#include <pthread.h>

void calledBack(int count);

static volatile unsigned sink;

__attribute__((noinline)) void c_leaf(void)
{
    for (unsigned i = 0; i < 50000; i++)
        sink = sink * 31 + 1;
}

void c_outer(void)
{
    c_leaf();
}

void c_calls_back(void)
{
    calledBack(50000);
}

static void *c_thread(void *unused)
{
    for (int i = 0; i < 500; i++)
        calledBack(1000);
    c_outer();
    return unused;
}

void c_starts_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, c_thread, NULL) == 0)
        pthread_join(thread, NULL);
}
