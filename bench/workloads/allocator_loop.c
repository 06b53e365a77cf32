/*
 * allocator_loop BYTES THREADS PAIRS: nothing but malloc() and free(). It prints the nanoseconds of
 * wall time for each pair of a thread. With BYTES at 0, sites of several sizes take turns.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SITE(name)                                                                                 \
    __attribute__((noipa)) static void name(size_t size, long count)                               \
    {                                                                                              \
        while (count--) {                                                                          \
            void *volatile block = malloc(size);                                                   \
            free(block);                                                                           \
        }                                                                                          \
    }

SITE(only_site)
SITE(tenth_in_1k)
SITE(tenth_in_32k)
SITE(tenth_in_512k)
SITE(tenth_in_4m)
SITE(the_rest)

enum { MAX_THREADS = 64, TENTH = 4 << 20 };

static long bytes, pairs;

static void *loop(void *unused)
{
    if (bytes)
        only_site(bytes, pairs);
    for (long round = 0; !bytes && round < pairs; round++) {
        tenth_in_1k(1 << 10, TENTH >> 10);
        tenth_in_32k(32 << 10, TENTH >> 15);
        tenth_in_512k(512 << 10, TENTH >> 19);
        tenth_in_4m(TENTH, 1);
        the_rest(TENTH >> 5, 6 << 5);
    }
    return unused;
}

int main(int count, char **words)
{
    int thread_count = count == 4 ? atoi(words[2]) : 0;
    if (thread_count < 1 || thread_count > MAX_THREADS)
        return 2;
    bytes = atol(words[1]);
    pairs = atol(words[3]);
    pthread_t threads[MAX_THREADS];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 1; i < thread_count; i++)
        pthread_create(&threads[i], NULL, loop, NULL);
    loop(NULL);
    for (int i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / pairs);
    return 0;
}
