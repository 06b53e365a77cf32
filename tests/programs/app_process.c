/*
 * An app's process, which works when it is told to. SIGUSR1: a batch of page faults. SIGUSR2: fork,
 * and a batch in the child. SIGWINCH: one fault. It notes `ready-PID`, and a byte in `batches`.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BATCH = 50 };

static volatile char *map_pages(long bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void note(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    if (write(fd, "", 1) != 1)
        _exit(1);
    close(fd);
}

static void note_ready(void)
{
    char path[32];
    snprintf(path, sizeof path, "ready-%d", getpid());
    note(path);
}

__attribute__((noipa)) static void make_batch(volatile char *pages, long page)
{
    for (int i = 0; i < BATCH; i++)
        pages[i * page] = 1;
}

int main(void)
{
    long page = sysconf(_SC_PAGESIZE);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigaddset(&wanted, SIGUSR2);
    sigaddset(&wanted, SIGWINCH);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    note_ready();
    for (int number; sigwait(&wanted, &number) == 0;) {
        if (number == SIGWINCH) {
            *map_pages(page) = 1;
        } else if (number == SIGUSR1 || fork() == 0) {
            note_ready();
            make_batch(map_pages(BATCH * page), page);
            note("batches");
        }
    }
    return 1;
}
