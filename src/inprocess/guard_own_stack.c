#include "inprocess/guard_own_stack.h"

#include "inprocess/guard.h"
#include "inprocess/interpose.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Far more than a sample needs, as the program's handlers with SA_ONSTACK come here too. */
enum { STACK_BYTES = 256 << 10 };
/* Each takes addresses, and two of the mappings that vm.max_map_count allows. */
enum { MAX_STACKS = sizeof(long) == 8 ? 1024 : 128 };

static atomic_bool has_yielded;
static atomic_int stack_count;
static pthread_key_t stack_key;
static bool has_key, runtime_needs_altstack;

DEFINE_NEXT(sigaltstack)

static void unmap_stack(char *stack)
{
    munmap(stack - getpagesize(), getpagesize() + STACK_BYTES);
    stack_count--;
}

/* One that was disabled unseen may have been unmapped by the program, which took it for its own. */
static void end_thread(void *stack)
{
    stack_t present;
    if (!guard_has_seen_hazard() && next_sigaltstack()(NULL, &present) == 0 &&
        present.ss_sp == stack && next_sigaltstack()(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
        unmap_stack(stack);
}

/* Erlang and OCaml 5 run on tiny stacks, and keep an alternate one on each thread that does. */
static void prepare(void)
{
    has_key = pthread_key_create(&stack_key, end_thread) == 0;
    runtime_needs_altstack =
        dlsym(RTLD_DEFAULT, "enif_alloc") || dlsym(RTLD_DEFAULT, "caml_alloc_stack");
    dlerror(); /* The program must not find our failure. */
}

static void add_stack(void)
{
    size_t page = getpagesize();
    char *memory = ++stack_count > MAX_STACKS
                       ? MAP_FAILED
                       : mmap(NULL, page + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (memory == MAP_FAILED) {
        stack_count--;
        return;
    }
    stack_t stack = {.ss_sp = memory + page, .ss_size = STACK_BYTES};
    if (mprotect(stack.ss_sp, STACK_BYTES, PROT_READ | PROT_WRITE) < 0 ||
        next_sigaltstack()(&stack, NULL) < 0)
        unmap_stack(stack.ss_sp);
    else
        pthread_setspecific(stack_key, stack.ss_sp);
}

void own_stack_begin_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, prepare);
    stack_t present;
    if (has_key && !has_yielded && next_sigaltstack()(NULL, &present) == 0) {
        if (present.ss_flags & SS_DISABLE)
            add_stack();
        else if (!own_stack_is(&present))
            has_yielded = true;
    }
    errno = saved_errno;
}

bool own_stack_is(const stack_t *stack)
{
    return has_key && stack->ss_sp && stack->ss_sp == pthread_getspecific(stack_key);
}

void own_stack_yield(void)
{
    has_yielded = true;
}

int own_stack_action_flag(void)
{
    return runtime_needs_altstack || !has_yielded ? SA_ONSTACK : 0;
}
