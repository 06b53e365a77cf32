/*
 * A process that depends on a FUSE server which never answers. It needs root.
 *
 *   hangs memory DIRECTORY    the page above some threads' stacks, within a copy's reach, is in
 *                             the server's file
 *   hangs exec DIRECTORY      after a line of input it calls exec, which must close that file
 *
 * It prints "ready", and the server prints "hung" at the first request that it withholds. With
 * `memory`, a line of input makes it map and touch some pages, and print "touched".
 */
#include "spin.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { HUNG_THREADS = 3, TOUCHED_PAGES = 100, STACK_BYTES = 256 * 1024 };

static void reply(int device, const struct fuse_in_header *request, void *body, size_t size)
{
    struct fuse_out_header header = {.len = sizeof header + size, .unique = request->unique};
    writev(device, (struct iovec[]){{&header, sizeof header}, {body, size}}, 2);
}

static void serve(int device)
{
    static _Alignas(8) char bytes[1 << 16];
    const struct fuse_in_header *request = (const void *)bytes;
    struct fuse_attr file = {.ino = 2, .size = 1 << 16, .mode = S_IFREG | 0444, .nlink = 1};
    struct pollfd polled[] = {{.fd = device, .events = POLLIN}, {.fd = STDIN_FILENO}};
    for (int withheld = 0;
         poll(polled, 2, -1) > 0 && !polled[1].revents && read(device, bytes, sizeof bytes) > 0;) {
        if (request->opcode == FUSE_INIT) {
            struct fuse_init_out out = {
                .major = 7, .minor = 31, .max_readahead = 1 << 16, .flags = FUSE_ASYNC_READ};
            reply(device, request, &out, sizeof out);
        } else if (request->opcode == FUSE_LOOKUP) {
            struct fuse_entry_out out = {
                .nodeid = 2, .entry_valid = 9999, .attr_valid = 9999, .attr = file};
            reply(device, request, &out, sizeof out);
        } else if (request->opcode == FUSE_OPEN) {
            reply(device, request, &(struct fuse_open_out){0}, sizeof(struct fuse_open_out));
        } else if (!withheld++) {
            puts("hung");
        }
    }
}

/* The server ends with the input, and the kernel then fails what it withheld. */
static int open_served_file(const char *directory)
{
    int device = open("/dev/fuse", O_RDWR);
    char options[64], path[4096];
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    if (device < 0 || unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("hangs", directory, "fuse", 0, options))
        return -1;
    if (!fork()) {
        serve(device);
        _exit(0);
    }
    close(device);
    snprintf(path, sizeof path, "%s/file", directory);
    return open(path, O_RDONLY | O_CLOEXEC);
}

KEPT static void *rest(void *unused)
{
    while (pause())
        continue;
    return unused;
}

static void start_thread_under(int file)
{
    size_t page = getpagesize();
    char *stack =
        mmap(NULL, STACK_BYTES + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mmap(stack + STACK_BYTES, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) !=
           MAP_FAILED);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    pthread_t thread;
    pthread_create(&thread, &attributes, rest, NULL);
}

KEPT static void touch(volatile char *pages, size_t page)
{
    for (size_t i = 0; i < TOUCHED_PAGES; i++)
        pages[i * page] = 1;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    int file = argc == 3 ? open_served_file(argv[2]) : -1;
    if (file < 0)
        return puts("no FUSE");
    if (strcmp(argv[1], "exec") == 0) {
        puts("ready");
        getchar();
        return execl("/bin/true", "true", NULL);
    }
    pthread_t healthy;
    pthread_create(&healthy, NULL, rest, NULL);
    for (int i = 0; i < HUNG_THREADS; i++)
        start_thread_under(file);
    pthread_create(&healthy, NULL, rest, NULL); /* In either order, one is read after those. */
    puts("ready");
    for (size_t page = getpagesize(); getchar() != EOF; puts("touched"))
        touch(mmap(NULL, TOUCHED_PAGES * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
              page);
    return 0;
}
