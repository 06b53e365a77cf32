/*
 * A job of any size, whose page faults have the same 64 stacks: scaled samples|threads|processes N
 * Threads and processes are all alive at once. `scaled forks N MAPPINGS` maps so much code, and
 * each child maps a piece more. Up to 3,000 of those are alive at once. It prints the CPU seconds
 * that the job took.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACKS = 64, FAULTS_EACH = 4, FAULTS_BETWEEN_PAUSES = 200, THREAD_STACK_BYTES = 128 << 10 };

enum { MAX_LIVING_FORKS = 3000 };

static int gate[2];

__attribute__((noinline)) static void descend(char *page, long depth)
{
    if (depth)
        descend(page, depth - 1);
    else
        *(volatile char *)page = 1;
    __asm__ volatile("");
}

/* It pauses, as a sample that the recorder has no time for would cost it nothing. */
static void make_faults(long count)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 1; i <= count; i++) {
        descend(page, i % STACKS);
        madvise(page, 1, MADV_DONTNEED);
        if (i % FAULTS_BETWEEN_PAUSES == 0)
            usleep(1000);
    }
    munmap(page, 1);
}

static void *work_and_wait(void *nothing)
{
    char byte;
    make_faults(FAULTS_EACH);
    if (read(gate[0], &byte, 1) != 1)
        exit(1);
    return nothing;
}

/* One at a time, so that their ends do not come in one burst. */
static void release_one(void)
{
    if (write(gate[1], "", 1) != 1)
        exit(1);
    usleep(1);
}

static void run_threads(long count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (long i = 0; i < count; i++, usleep(1))
        if (pthread_create(&(pthread_t){0}, &attributes, work_and_wait, NULL))
            exit(1);
    for (long i = 0; i < count; i++)
        release_one();
}

static void run_processes(long count)
{
    for (long i = 0; i < count; i++, usleep(1)) {
        pid_t pid = fork();
        if (pid < 0)
            exit(1);
        if (!pid) {
            close(gate[1]);
            work_and_wait(NULL);
            _exit(0);
        }
    }
    for (long i = 0; i < count; i++, wait(NULL))
        release_one();
}

/* Pieces of one file at one offset are never merged. */
static void map_code(void)
{
    int fd = open("/proc/self/exe", O_RDONLY);
    if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
        exit(1);
    close(fd);
}

static void run_forks(long count, long mappings)
{
    for (long i = 0; i < mappings; i++, usleep(1))
        map_code();
    for (long i = 0; i < count + MAX_LIVING_FORKS; i++) {
        pid_t pid = i < count ? fork() : 1;
        if (pid < 0)
            exit(1);
        if (!pid) {
            close(gate[1]);
            map_code();
            work_and_wait(NULL);
            _exit(0);
        }
        if (i >= MAX_LIVING_FORKS) {
            release_one();
            wait(NULL);
        }
    }
}

static void run(const char *what, long count, long mappings)
{
    if (strcmp(what, "forks") == 0)
        run_forks(count, mappings);
    else if (strcmp(what, "threads") == 0)
        run_threads(count);
    else if (strcmp(what, "processes") == 0)
        run_processes(count);
    else
        make_faults(count);
}

/* The job is a child, so that its time includes its exit. */
int main(int argc, char **argv)
{
    if (argc < 3 || pipe(gate) < 0)
        return 2;
    if (!fork()) {
        run(argv[1], strtol(argv[2], NULL, 10), argc > 3 ? strtol(argv[3], NULL, 10) : 0);
        return 0;
    }
    int status;
    struct rusage usage;
    if (wait3(&status, 0, &usage) < 0 || status)
        return 1;
    printf("%f\n", (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    return 0;
}
