/* Allocates in known amounts from named functions. The first argument is the scene. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), _exit(9)))
/* A function of that name is the leaf: the compiler can neither drop the call nor jump to it. */
#define SITE(name, call)                                                                           \
    __attribute__((noipa)) static void *name(void *old, size_t size)                               \
    {                                                                                              \
        void *volatile block = call;                                                               \
        return (void)old, (void)size, block;                                                       \
    }
#define MAP(at, protection, flags)                                                                 \
    mmap(at, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, 0)

enum { MB = 1 << 20, PAGES = 65536 };

SITE(by_malloc, malloc(size))
SITE(by_calloc, calloc(size / 2, 2))
SITE(by_realloc, realloc(old, size))
SITE(by_reallocarray, reallocarray(old, size / 4, 4))
SITE(by_aligned_alloc, aligned_alloc(64, size))
SITE(by_memalign, memalign(64, size))
SITE(by_valloc, valloc(size))
SITE(by_posix_memalign, posix_memalign(&old, 64, size) ? NULL : old)
SITE(outgrown, malloc(size))
SITE(not_moved, malloc(size))
SITE(early, malloc(size))
SITE(middle, malloc(size))
SITE(late, malloc(size))
SITE(tiny, malloc(size))
SITE(small, malloc(size))
SITE(near_interval, malloc(size))
SITE(huge, malloc(size))
SITE(in_parent, malloc(size))
SITE(in_child, malloc(size))
SITE(in_thread, malloc(size))
SITE(in_constructor, malloc(size))
SITE(mapped, MAP(NULL, PROT_READ | PROT_WRITE, 0))
SITE(mapped_over, MAP(old, PROT_READ | PROT_WRITE, MAP_FIXED))
SITE(reserved, MAP(NULL, PROT_NONE, 0))
SITE(remapped, mremap(old, PAGES, size, MREMAP_MAYMOVE))

static void family(void)
{
    for (int i = 0; i < 3; i++) {
        void *blocks[] = {
            by_malloc(0, 1000),       by_calloc(0, 2000),        by_realloc(outgrown(0, 10), 3000),
            by_reallocarray(0, 4000), by_aligned_alloc(0, 5120), by_memalign(0, 6000),
            by_valloc(0, 7000),       by_posix_memalign(0, 8000)};
        for (size_t j = 0; i && j < sizeof blocks / sizeof *blocks; j++)
            free(blocks[j]);
    }
    CHECK(!by_realloc(not_moved(0, 500), SIZE_MAX / 2) && errno == ENOMEM);
    CHECK(!by_reallocarray(0, SIZE_MAX) && !by_malloc(0, SIZE_MAX) && errno == ENOMEM);
    errno = EDOM;
#ifdef __GLIBC__
    CHECK(!by_realloc(outgrown(0, 10), 0) && errno == EDOM);
#endif
}

static void phases(void)
{
    void *first = early(0, 3 * MB), *second = middle(0, 5 * MB);
    free(second);
    late(0, 4 * MB);
    free(first);
    late(0, 1 * MB);
}

/* A tenth, two, three and four of the bytes. Each size keeps every other block. */
static void sizes(size_t interval)
{
    static void *(*const sites[])(void *, size_t) = {tiny, small, near_interval, huge};
    size_t bytes[] = {16, interval / 16, interval, 4 * interval};
    for (int round = 0; round < 200; round++)
        for (int site = 0; site < 4; site++)
            for (size_t i = 0; i < (site + 1) * 8 * interval / bytes[site]; i++) {
                void *block = sites[site](0, bytes[site]);
                if (i % 2)
                    free(block);
            }
}

static void mappings(void)
{
    char *start = mapped(0, 10 * PAGES);
    CHECK(munmap(start + 2 * PAGES, PAGES) == 0);
    CHECK(munmap(start + 1, PAGES) < 0);
    mapped_over(start + 5 * PAGES, 2 * PAGES);
    remapped(start + 9 * PAGES, 3 * PAGES);
    reserved(0, 100 * PAGES);
    CHECK(munmap(mapped(0, 1), 1) == 0 && munmap(start, PAGES) == 0);
}

static void *handed_over;

/* Most blocks are freed by another thread than their own, and the addresses are soon used again. */
static void *churn(void *unused)
{
    for (int i = 0; i < 5000; i++)
        free(__atomic_exchange_n(&handed_over, in_thread(0, 100), __ATOMIC_ACQ_REL));
    return unused;
}

static int churn_as_c11(void *unused)
{
    return churn(unused) != NULL;
}

static void threads(void)
{
    pthread_t threads[3];
    thrd_t other;
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    thrd_create(&other, churn_as_c11, NULL);
    /* The children get whatever the threads were in the middle of. */
    for (int i = 0, status; i < 10; i++) {
        if (!fork())
            _exit(!in_child(0, 7));
        CHECK(wait(&status) > 0 && !status);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    thrd_join(other, NULL);
}

/* The second child's program starts with no environment. */
static void children(char *program)
{
    void *inherited = in_parent(0, 1 * MB);
    /* libc knows nothing of this one, which must not pass for its parent. */
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
        _exit(!in_parent(0, 1 * MB));
    wait(NULL);
    for (int i = 0; i < 2; i++) {
        if (!fork()) {
            free(inherited);
            in_child(0, 2 * MB);
            if (i)
                execve(program, (char *[]){program, "phases", NULL}, (char *[]){NULL});
            exit(0);
        }
        wait(NULL);
    }
}

__attribute__((noipa)) static void descend(int depth)
{
    volatile char frame[4096];
    depth ? descend(depth - 1) : (void)late(0, MB);
    frame[0] = frame[1];
}

/* Each allocates as a thread of a new name. Every thousandth is in a process of its own. */
static void strangers(int count)
{
    static int number;
    for (char name[16]; count--; free(small(0, 100))) {
        snprintf(name, sizeof name, "worker-%d", number++);
        prctl(PR_SET_NAME, name);
        if (count % 1000 == 0 && !fork())
            _exit(!in_child(0, 7));
        if (count % 1000 == 0)
            wait(NULL);
    }
}

/*
 * For each line of input it keeps a megabyte, allocates and frees so many small blocks or plays
 * the scene of that name, and answers.
 */
static void serve(char *program)
{
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        memset(early(0, MB), 1, MB);
        for (int i = atoi(line); i > 0; i--)
            free(small(0, 100));
        if (strcmp(line, "children\n") == 0)
            children(program);
        if (strcmp(line, "shell\n") == 0 && !vfork())
            _exit(execlp("sh", "sh", "-c", "\"$0\" phases", program, NULL));
        if (strcmp(line, "shell\n") == 0)
            wait(NULL);
        if (strncmp(line, "strangers ", 10) == 0)
            strangers(atoi(line + 10));
        puts("done");
    }
}

static void *churn_for_ever(void *unused)
{
    for (;; usleep(5000))
        for (int i = 0; i < 20; i++)
            free(__atomic_exchange_n(&handed_over, in_thread(0, 10000), __ATOMIC_ACQ_REL));
    return unused;
}

static void allow_all(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

static void sandbox(void)
{
    struct sock_filter only_exit[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
    void *before = early(0, 100);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, only_exit}) == 0);
    free(before);
    late(0, 100);
}

#ifdef AS_LIBRARY
__attribute__((constructor)) static void construct(void)
{
    in_constructor(0, 4321);
}
#define main unused_main
#endif

#ifdef WITH_OWN_MALLOC
static _Alignas(16) char pool[16 * MB];

void *malloc(size_t size)
{
    static size_t used;
    return pool + (used += (size + 15) & -16) - ((size + 15) & -16);
}

void free(void *block)
{
}
#endif

int main(int count, char **words)
{
    const char *scene = words[1];
    if (strcmp(scene, "family") == 0)
        family();
    if (strcmp(scene, "phases") == 0 || strcmp(scene, "killed") == 0)
        phases();
    if (strcmp(scene, "killed") == 0)
        raise(SIGKILL);
    if (strcmp(scene, "sizes") == 0)
        sizes(atoi(words[count - 1]));
    if (strcmp(scene, "mappings") == 0)
        mappings();
    if (strcmp(scene, "threads") == 0)
        threads();
    if (strcmp(scene, "children") == 0)
        children(words[0]);
    if (strcmp(scene, "exec") == 0)
        return execl(words[2], words[2], "phases", NULL);
    if (strcmp(scene, "deep") == 0)
        descend(50);
    for (int i = 0; strcmp(scene, "busy") == 0 && i < 3; i++)
        pthread_create(&(pthread_t){0}, NULL, churn_for_ever, NULL);
    if (strcmp(scene, "serve") == 0 || strcmp(scene, "busy") == 0)
        serve(words[0]);
    if (strcmp(scene, "filtered") == 0)
        allow_all(), serve(words[0]);
    if (strcmp(scene, "sandbox") == 0)
        sandbox();
    if (strcmp(scene, "touch") == 0)
        memset(huge(0, 100 * MB), 1, 100 * MB);
    return 0;
}
