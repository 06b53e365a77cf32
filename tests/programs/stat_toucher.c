/*
 * stat_toucher PAGES...: a thread called "touch-PAGES" faults that many pages in, for each number.
 * With "wait" first, they start when a byte arrives, and the program says "ready" before that.
 * It ends by printing its own getrusage(): page faults, and nanoseconds of CPU time.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_barrier_t start;

static void *touch(void *argument)
{
    char name[16];
    snprintf(name, sizeof name, "touch-%s", (char *)argument);
    prctl(PR_SET_NAME, name);
    size_t page = sysconf(_SC_PAGESIZE), pages = atol(argument);
    char *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_barrier_wait(&start);
    pthread_barrier_wait(&start);
    for (size_t i = 0; i < pages; i++) {
        *(volatile char *)memory = 1;
        madvise(memory, page, MADV_DONTNEED);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int first = strcmp(argv[1], "wait") == 0 ? 2 : 1;
    pthread_t *threads = calloc(argc, sizeof *threads);
    pthread_barrier_init(&start, NULL, argc - first + 1);
    for (int i = first; i < argc; i++)
        pthread_create(&threads[i], NULL, touch, argv[i]);
    pthread_barrier_wait(&start);
    if (first == 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    pthread_barrier_wait(&start);
    for (int i = first; i < argc; i++)
        pthread_join(threads[i], NULL);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    long long seconds = usage.ru_utime.tv_sec + usage.ru_stime.tv_sec;
    long long microseconds = usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    printf("%ld %lld\n", usage.ru_minflt + usage.ru_majflt,
           (seconds * 1000000 + microseconds) * 1000);
    return 0;
}
