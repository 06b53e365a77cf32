/* Works in a thread, a forked child, a program that it runs, and each library in its arguments. */
#include "reach_spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

SPINNER(in_main)
SPINNER(in_thread)
SPINNER(in_child)
SPINNER(after_exec)
SPINNER(never_called)

static long work_ms = 300;

static void *run_thread(void *unused)
{
    in_thread(work_ms);
    return unused;
}

/* The function has the name of the file. */
__attribute__((noinline)) static void use_plugin(const char *name)
{
    char path[256];
    snprintf(path, sizeof path, "./%s.so", name);
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin)
        abort();
    ((void (*)(long))dlsym(plugin, name))(work_ms);
    dlclose(plugin);
}

int main(int argc, char **argv)
{
    if (getenv("WORK_MS"))
        work_ms = strtol(getenv("WORK_MS"), NULL, 10);
    if (strcmp(argv[0], "again") == 0) {
        after_exec(work_ms);
        return 0;
    }
    in_main(work_ms);
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        in_child(work_ms);
        exit(0);
    }
    if (fork() == 0)
        return execl("/proc/self/exe", "again", NULL);
    for (int status; wait(&status) > 0;)
        if (status != 0)
            return 1;
    for (int i = 1; i < argc; i++)
        use_plugin(argv[i]);
    puts("done");
    return 7;
}
