#include "base/exit_hook.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct exit_hook *newest;

void exit_hook_add(struct exit_hook *hook, void (*run)(void *), void *context)
{
    pthread_mutex_lock(&lock);
    *hook = (struct exit_hook){.run = run, .context = context, .owner = getpid(), .next = newest};
    newest = hook;
    pthread_mutex_unlock(&lock);
}

void exit_hook_remove(struct exit_hook *hook)
{
    pthread_mutex_lock(&lock);
    struct exit_hook **link = &newest;
    while (*link && *link != hook)
        link = &(*link)->next;
    if (*link)
        *link = hook->next;
    pthread_mutex_unlock(&lock);
}

void exit_hooks_run(void)
{
    pthread_mutex_lock(&lock);
    for (const struct exit_hook *hook = newest; hook; hook = hook->next)
        if (hook->owner == getpid())
            hook->run(hook->context);
}
