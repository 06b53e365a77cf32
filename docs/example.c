/* The program of guide.md: a server with one fault of each kind. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifndef ROUNDS
#define ROUNDS 1
#endif

#define REQUESTS 200
#define REQUEST_SIZE (512 * 1024)
#define APART __attribute__((noinline))

static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
char *volatile last_reply;
volatile unsigned last_sum;

APART static unsigned checksum(const char *request)
{
    unsigned sum = 0;
    for (int i = 0; i < REQUEST_SIZE; i++)
        sum = (sum ^ request[i]) * 16777619;
    return sum;
}

APART static unsigned compress(const char *request)
{
    unsigned state = 1;
    for (int i = 0; i < ROUNDS * REQUEST_SIZE / 2; i++)
        state = state * 69069 ^ request[i % REQUEST_SIZE];
    return state;
}

APART static void remember_reply(void)
{
    last_reply = malloc(REQUEST_SIZE);
}

APART void recover(void)
{
    exit(1);
}

APART static void serve(void)
{
    char *request = malloc(REQUEST_SIZE);
    if (!request)
        recover();
    for (int i = 0; i < REQUESTS; i++) {
        memset(request, i, REQUEST_SIZE);
        last_sum = checksum(request) + compress(request);
        remember_reply();
    }
    free(request);
}

static void *flush_journal(void *unused)
{
    pthread_mutex_lock(&journal);
    pthread_mutex_unlock(&journal);
    return unused;
}

int main(void)
{
    pthread_t flusher;
    pthread_mutex_lock(&journal);
    if (pthread_create(&flusher, NULL, flush_journal, NULL))
        recover();
    serve();
    pthread_mutex_unlock(&journal);
    pthread_join(flusher, NULL);
    return 0;
}
