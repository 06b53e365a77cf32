/* Short functions that run in a known order, in the ways that breakpoints could disturb. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int total;

#define STEP(name)                                                                                 \
    __attribute__((noinline)) void name(void)                                                      \
    {                                                                                              \
        static volatile int calls;                                                                 \
        total += ++calls;                                                                          \
    }
#define EACH_OF_8(macro, prefix)                                                                   \
    macro(prefix##0) macro(prefix##1) macro(prefix##2) macro(prefix##3) macro(prefix##4)           \
        macro(prefix##5) macro(prefix##6) macro(prefix##7)
#define EACH_RACER(macro)                                                                          \
    EACH_OF_8(macro, racer_a)                                                                      \
    EACH_OF_8(macro, racer_b) EACH_OF_8(macro, racer_c) EACH_OF_8(macro, racer_d)
#define CALL(name) name();

STEP(alpha)
STEP(unused_one)
STEP(beta)
STEP(unused_two)
STEP(gamma_)
STEP(delta)
STEP(in_handler)
EACH_RACER(STEP)

void beta_alias(void) __attribute__((alias("beta")));

/* gcc calls a clone of this, without the constant argument. */
__attribute__((noinline)) static void cloned(int step, int times)
{
    while (times--)
        total += step;
}

/* A table in the code, as assembly has them, under a label that is no function. */
__asm__(".pushsection .text.table, \"ax\"\n.balign 4\ntable_in_code: .long 12345\n.popsection");
extern const int table_in_code __attribute__((visibility("hidden")));

static pthread_barrier_t line;

static void *race(void *unused)
{
    pthread_barrier_wait(&line);
    EACH_RACER(CALL)
    return unused;
}

static void *exec_from_thread(void *unused)
{
    execl("/proc/self/exe", "reach_calls", "other", NULL);
    return unused;
}

static void on_trap(int signal)
{
    (void)signal;
    in_handler();
}

static void race_threads(void)
{
    pthread_t threads[8];
    pthread_barrier_init(&line, NULL, 8);
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, race, NULL);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

/* The child goes on when its standard input ends. */
static void outlive_parent(void)
{
    if (fork())
        return;
    while (getchar() != EOF)
        continue;
    race_threads();
    puts("outlived");
}

static void stop_and_continue(void)
{
    int status;
    pid_t child = fork();
    if (!child) {
        raise(SIGSTOP);
        delta();
        exit(5);
    }
    waitpid(child, &status, WUNTRACED);
    printf("stopped %d\n", WIFSTOPPED(status));
    kill(child, SIGCONT);
    waitpid(child, &status, 0);
    printf("ended %d\n", WEXITSTATUS(status));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t thread;
    gamma_();
    if (strcmp(mode, "other") == 0) {
        delta();
    } else if (strcmp(mode, "race") == 0) {
        race_threads();
    } else if (strcmp(mode, "trap") == 0) {
        signal(SIGTRAP, on_trap);
        raise(SIGTRAP);
        raise(SIGTRAP);
        printf("%d\n", total);
    } else if (strcmp(mode, "private") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        race_threads();
    } else if (strcmp(mode, "crash") == 0) {
        raise(SIGSEGV);
    } else if (strcmp(mode, "daemon") == 0) {
        outlive_parent();
    } else if (strcmp(mode, "stop") == 0) {
        stop_and_continue();
    } else if (strcmp(mode, "exec") == 0) {
        pthread_create(&thread, NULL, exec_from_thread, NULL);
        pause();
    } else if (strcmp(mode, "wait") == 0) {
        puts("waiting");
        fflush(stdout);
        pause();
    } else {
        alpha();
        cloned(3, argc);
        beta_alias();
        printf("%d %d\n", total, table_in_code);
    }
    beta();
    return 3;
}
