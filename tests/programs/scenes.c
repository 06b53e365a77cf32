/* Known call chains under the conditions that trouble profilers: scenes SCENE [ARGUMENT...] */
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static char **arguments;

KEPT static void leaf(double seconds)
{
    spin_here(seconds);
}

KEPT static void heavy(double seconds)
{
    leaf(seconds * 0.75);
    STAY();
}

KEPT static void light(double seconds)
{
    leaf(seconds * 0.25);
    STAY();
}

KEPT static void chain(void)
{
    double seconds = arguments[0] ? atof(arguments[0]) : 0.3;
    heavy(seconds);
    light(seconds);
    STAY();
}

KEPT static void descend(int depth)
{
    char frame[1024];
    memset(frame, depth, sizeof frame);
    if (depth > 1)
        descend(depth - 1);
    else
        leaf(0.1);
    __asm__ volatile("" : : "r"(frame) : "memory");
}

KEPT static void deep(void)
{
    descend(atoi(arguments[0]));
    STAY();
}

KEPT static void *worker(void *name)
{
    prctl(PR_SET_NAME, name);
    leaf(0.15);
    return NULL;
}

KEPT static void threads(void)
{
    pthread_t started[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&started[i], NULL, worker, arguments[i]);
    leaf(0.05);
    for (int i = 0; i < 2; i++)
        pthread_join(started[i], NULL);
}

KEPT static void in_child(void)
{
    leaf(0.1);
    _exit(0);
}

KEPT static void forks(void)
{
    if (!fork())
        in_child();
    wait(NULL);
    heavy(0.1);
    STAY();
}

static void *replace_program(void *unused)
{
    execv(arguments[0], arguments);
    return unused;
}

KEPT static void exec_in_thread(void)
{
    pthread_t thread;
    light(0.2);
    pthread_create(&thread, NULL, replace_program, NULL);
    pause();
}

KEPT static void handler(int number)
{
    (void)number;
    leaf(0.1);
    STAY();
}

KEPT static void signalled(void)
{
    enum { SIZE = 1 << 18 };
    stack_t other = {mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     0, SIZE};
    sigaltstack(&other, NULL);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = handler, .sa_flags = arguments[0] ? SA_ONSTACK : 0},
              NULL);
    raise(SIGUSR1);
    STAY();
}

KEPT static void clocks(void)
{
    struct timespec now;
    for (double end = thread_seconds() + 0.15; thread_seconds() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

KEPT static void called_back(void)
{
    leaf(0.05);
    STAY();
}

KEPT static void coroutine(void)
{
    static char stack[1 << 17];
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, called_back, 0);
    swapcontext(&outer, &inner);
}

/* Each is unloaded before the next, which the loader then puts at the same address. */
KEPT static void plugins(void)
{
    for (char **path = arguments; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        void (*entry)(void (*)(void)) = dlsym(library, "plugin_entry");
        printf("%p\n", (void *)entry);
        entry(called_back);
        dlclose(library);
    }
}

KEPT static void generated(void)
{
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(called_back);
    STAY();
}

/* Stops its parent, the recorder, while it runs. */
KEPT static void stops_recorder(void)
{
    light(0.4);
    kill(getppid(), SIGSTOP);
    heavy(0.8);
    kill(getppid(), SIGCONT);
}

int main(int argc, char **argv)
{
#define SCENE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(chain),          SCENE(deep),           SCENE(threads),  SCENE(forks),
                  SCENE(exec_in_thread), SCENE(signalled),      SCENE(clocks),   SCENE(plugins),
                  SCENE(generated),      SCENE(stops_recorder), SCENE(coroutine)};
    arguments = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
