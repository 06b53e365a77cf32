/*
 * For guests only: takes a CPU offline and back, again and again. Each time a thread, born since,
 * waits there for the time that a profiler is allowed, and then makes a known number of page
 * faults. It prints "TID TIME", the latter being when the CPU was back.
 *
 *   replug CPU ROUNDS
 */
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 50, ALLOWED_US = 100 * 1000, AWAY_US = 60 * 1000 };

static int cpu;

static void set_online(const char *state)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/online", cpu);
    int fd = open(path, O_WRONLY);
    if (write(fd, state, 1) != 1) {
        perror(path);
        exit(1);
    }
    close(fd);
}

KEPT static void touch(volatile char *pages, long page)
{
    for (int i = 0; i < PAGES; i++)
        pages[i * page] = 1;
}

/* By the fourth field of loadavg, as in "0.08 0.02 0.01 1/57 135". */
static int runs_alone(void)
{
    char text[64] = "";
    int fd = open("/proc/loadavg", O_RDONLY);
    int is_alone = read(fd, text, sizeof text - 1) > 0 && strstr(text, " 1/");
    close(fd);
    return is_alone;
}

static void *visit(void *nothing)
{
    struct timespec back;
    clock_gettime(CLOCK_MONOTONIC, &back);
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) < 0) {
        perror("sched_setaffinity");
        exit(1);
    }
    /* Only idle time counts, and in steps: an emulated profiler is slow, and its host may stall. */
    for (int step = 0; step < 20; step += runs_alone())
        usleep(ALLOWED_US / 20);
    long page = sysconf(_SC_PAGESIZE);
    touch(mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
          page);
    printf("%d %lld\n", gettid(), back.tv_sec * 1000000000LL + back.tv_nsec);
    return nothing;
}

int main(int argc, char **argv)
{
    cpu = argc == 3 ? atoi(argv[1]) : -1;
    for (int round = 0; argc == 3 && round < atoi(argv[2]); round++) {
        set_online("0");
        if (round % 2)
            usleep(AWAY_US);
        set_online("1");
        pthread_t thread;
        pthread_create(&thread, NULL, visit, NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
