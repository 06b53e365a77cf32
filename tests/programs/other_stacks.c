/*
 * Spins on stacks other than the thread's own, on any CPU, and under a large alloca, which is on
 * its own. Each scene has a function named on_SCENE, which calls `leaf`.
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#define KEPT __attribute__((noipa))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum { PAGE_SIZE = 4096 };
/* Left free at the top of a stack: ARM's kernels do not copy the last bytes before a guard. */
enum { MARGIN = 256 };
/* The least that a thread may have. */
#ifdef __aarch64__
enum { STACK_SIZE = 131072 };
#else
enum { STACK_SIZE = 32768 };
#endif

/* call_on(top, function) keeps a frame pointer, and its tables are right. */
void call_on(char *top, void (*function)(void));
/* jump_on() leaves no return address: the function's frame ends where the stack does. */
void jump_on(char *top, void (*function)(void));

#if defined(__x86_64__)
#define CALL_ON                                                                                    \
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp;"                     \
    ".cfi_def_cfa_register rbp; mov %rdi, %rsp; call *%rsi; leave; ret"
#define JUMP_ON "mov %rdi, %rsp; jmp *%rsi"
#elif defined(__i386__)
#define CALL_ON                                                                                    \
    "push %ebp; .cfi_def_cfa_offset 8; .cfi_offset ebp, -8; mov %esp, %ebp;"                       \
    ".cfi_def_cfa_register ebp; mov 8(%ebp), %eax; mov %eax, %esp; call *12(%ebp); leave; ret"
#define JUMP_ON "mov 8(%esp), %eax; mov 4(%esp), %esp; jmp *%eax"
#elif defined(__aarch64__)
#define CALL_ON                                                                                    \
    "stp x29, x30, [sp, -16]!; mov x29, sp; .cfi_def_cfa x29, 16; .cfi_offset x29, -16;"           \
    ".cfi_offset x30, -8; mov sp, x0; blr x1; mov sp, x29; ldp x29, x30, [sp], 16; ret"
#else
#define CALL_ON                                                                                    \
    "push {r7, lr}; mov r7, sp; .cfi_def_cfa r7, 8; .cfi_offset r7, -8; .cfi_offset lr, -4;"       \
    "mov sp, r0; blx r1; mov sp, r7; pop {r7, pc}"
#endif

#define ASSEMBLE(name, code)                                                                       \
    __asm__(".text; .balign 4; .globl " #name "; .type " #name ", %function;" #name                \
            ": .cfi_startproc;" code "; .cfi_endproc; .size " #name ", . - " #name)
ASSEMBLE(call_on, CALL_ON);

static volatile unsigned sink;

KEPT void leaf(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
        for (int i = 0; i < 100000; i++)
            sink++;
}

#define SCENE(name)                                                                                \
    KEPT void on_##name(void)                                                                      \
    {                                                                                              \
        leaf();                                                                                    \
        KEEP(0);                                                                                   \
    }
SCENE(far_below)
SCENE(just_below)
SCENE(above)
SCENE(context)
SCENE(alloca)

KEPT void on_signal_stack(int number)
{
    leaf();
    KEEP(number);
}

/* From the bottom: a stack, a guard, the thread's stack, a guard, a stack, a guard. */
static char *stacks;

static char *top_of(int index)
{
    return stacks + (index + 1) * (STACK_SIZE + PAGE_SIZE) - PAGE_SIZE;
}

#ifdef JUMP_ON
ASSEMBLE(jump_on, JUMP_ON);
#else
#define jump_on call_on
#endif

KEPT void on_end_of_memory(void)
{
    leaf();
    exit(0);
}

KEPT void under_alloca(size_t size)
{
    char *bytes = alloca(size);
    on_alloca();
    KEEP(bytes);
}

static void *between_stacks(void *unused)
{
    call_on(top_of(0) - MARGIN, on_just_below);
    call_on(top_of(2) - MARGIN, on_above);
    sigaltstack(&(stack_t){.ss_sp = stacks, .ss_size = STACK_SIZE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal_stack, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    return unused;
}

int main(void)
{
    stacks = mmap(NULL, 3 * (STACK_SIZE + PAGE_SIZE), PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 3; i++)
        mprotect(top_of(i), PAGE_SIZE, PROT_NONE);
    call_on(top_of(0) - MARGIN, on_far_below);
    under_alloca(200000);

    ucontext_t inner, outer;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stacks, .ss_size = STACK_SIZE - MARGIN};
    inner.uc_link = &outer;
    makecontext(&inner, on_context, 0);
    swapcontext(&outer, &inner);

    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) ||
        pthread_attr_setstack(&attributes, top_of(1) - STACK_SIZE, STACK_SIZE) ||
        pthread_create(&thread, &attributes, between_stacks, NULL) || pthread_join(thread, NULL))
        return 1;
    jump_on(top_of(0), on_end_of_memory);
}
