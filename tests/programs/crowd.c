/*
 * A process to attach to. It says "ready", waits for a line or the end of its input, and then has
 * threads touch fresh pages: a known number of page faults. Each of them prints its id.
 *
 *   crowd idle N    N threads that all wait
 *   crowd stay N    as idle, but it ends only with its input
 *   crowd churn N   threads that come and go all the time; N of them touch pages
 *   crowd orphan N  as idle, but the first thread has exited
 *   crowd fork N    N child processes, born after the line
 */
#include "spin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGES = 5, CHAINS = 6, SPAWNERS = 2, MAX_ALIVE = 100 };

static atomic_int tickets, unfinished, alive;
static atomic_bool has_begun;
static bool stays;
static pthread_barrier_t gate;

KEPT static void touch(volatile char *pages, long page)
{
    for (int i = 0; i < PAGES; i++)
        pages[i * page] = 1;
}

KEPT static void work(void)
{
    long page = sysconf(_SC_PAGESIZE);
    touch(mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
          page);
    dprintf(STDOUT_FILENO, "%d\n", gettid());
    if (--unfinished)
        return;
    while (stays && getchar() != EOF)
        continue;
    _exit(0);
}

static void spawn(void *(*function)(void *))
{
    pthread_t thread;
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 256 * 1024);
    pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
    while (pthread_create(&thread, &attr, function, NULL))
        usleep(100);
    pthread_attr_destroy(&attr);
}

static void *wait_and_work(void *nothing)
{
    pthread_barrier_wait(&gate);
    work();
    return nothing;
}

static void *live_briefly(void *nothing)
{
    usleep(10000);
    if (has_begun && tickets-- > 0)
        work();
    alive--;
    return nothing;
}

static void *keep_spawning(void *nothing)
{
    for (;; usleep(100)) {
        if (alive < MAX_ALIVE) {
            alive++;
            spawn(live_briefly);
        }
    }
    return nothing;
}

/* Each link makes the next, so one that is missed takes all later ones with it. */
static void *be_a_link(void *nothing)
{
    usleep(1000);
    spawn(be_a_link);
    if (has_begun && tickets-- > 0)
        work();
    return nothing;
}

static void wait_for_line(void)
{
    dprintf(STDOUT_FILENO, "ready\n");
    getchar();
    has_begun = true;
}

static void *open_gate(void *nothing)
{
    wait_for_line();
    pthread_barrier_wait(&gate);
    for (;;)
        pause();
    return nothing;
}

static int fork_workers(int count)
{
    wait_for_line();
    for (unfinished = 1; count--; wait(NULL))
        if (!fork())
            work();
    return 0;
}

int main(int argc, char **argv)
{
    int count = argc == 3 ? atoi(argv[2]) : 0;
    tickets = unfinished = count;
    stays = count && strcmp(argv[1], "stay") == 0;
    if (!count || strcmp(argv[1], "fork") == 0)
        return fork_workers(count);
    bool churns = strcmp(argv[1], "churn") == 0;
    pthread_barrier_init(&gate, NULL, churns ? 1 : count + 1);
    for (int i = 0; i < (churns ? CHAINS + SPAWNERS : count); i++)
        spawn(!churns ? wait_and_work : i < CHAINS ? be_a_link : keep_spawning);
    if (strcmp(argv[1], "orphan") != 0)
        open_gate(NULL);
    spawn(open_gate);
    pthread_exit(NULL);
}
