#include "inprocess/sampler_stack.h"

#include "inprocess/sampler_pages.h"
#include "inprocess/sampler_python.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel maps nothing else this near to the top of the main stack. */
enum { MAIN_STACK_REACH = 64 << 20 };

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    uintptr_t low, high;
} stack;

void sampler_stack_begin_main(void)
{
    /* These bytes lie above the first frame of the main thread. */
    stack.high = getauxval(AT_RANDOM);
    stack.low = stack.high - MAIN_STACK_REACH;
}

void sampler_stack_begin_thread(void)
{
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    pthread_attr_getstack(&attributes, &low, &size);
    stack.low = (uintptr_t)low;
    stack.high = (uintptr_t)low + size;
    pthread_attr_destroy(&attributes);
}

/* Not memcpy(): a sanitizer in the program would take a read of the whole stack for a bug. */
static size_t copy_words(uint8_t *to, uintptr_t from, size_t size)
{
    typedef uintptr_t __attribute__((aligned(1), may_alias)) word;
    typedef uint8_t __attribute__((vector_size(16), aligned(1), may_alias)) wide;
    size_t count = size / sizeof(word), wide_count = size / sizeof(wide);
#pragma GCC unroll 4
    for (size_t i = 0; i < wide_count; i++)
        ((wide *)to)[i] = ((const volatile wide *)from)[i];
    for (size_t i = wide_count * (sizeof(wide) / sizeof(word)); i < count; i++)
        ((word *)to)[i] = ((const volatile word *)from)[i];
    return count * sizeof(word);
}

/* Another thread may unmap what lies beyond a coroutine's stack, so only the kernel can read it. */
static long read_own_memory(uint8_t *to, uintptr_t from, size_t size)
{
    errno = EPERM;
    /* The kernel reads whole words, and an int that is passed on the stack fills only half. */
    return sampler_may_call_kernel()
               ? syscall(SYS_process_vm_readv, sampler_thread_id(), &(struct iovec){to, size}, 1UL,
                         &(struct iovec){(void *)from, size}, 1UL, 0UL)
               : -1;
}

/* A program can have put guard pages in a thread's stack, for coroutines. */
static size_t readable_size(uintptr_t from, size_t size)
{
    for (uintptr_t at = from; at < from + size; at = (at | (SAMPLER_PAGE_BYTES - 1)) + 1)
        if (!sampler_page_probe(at / SAMPLER_PAGE_BYTES))
            return at - from;
    return size;
}

static bool is_on_own_stack(uintptr_t sp)
{
    return sp >= stack.low && sp < stack.high;
}

static size_t copy_stack(uint8_t *to, uintptr_t sp, size_t max_bytes)
{
    if (is_on_own_stack(sp))
        return copy_words(to, sp, stack.high - sp < max_bytes ? stack.high - sp : max_bytes);
    /* A coroutine's stack, whose end is unknown: the kernel stops where memory does. */
    long copied = read_own_memory(to, sp, max_bytes);
    size_t rest_of_page = -sp % SAMPLER_PAGE_BYTES;
    if (copied < 0 && errno != EFAULT)
        return copy_words(to, sp, rest_of_page < max_bytes ? rest_of_page : max_bytes);
    return copied < 0 ? 0 : copied;
}

/* Send what lies beyond the copy of a thread's own stack, and return its size. */
static size_t send_outer_stack(uintptr_t sp, size_t copied)
{
    if (!copied || !is_on_own_stack(sp) ||
        stack.high - sp > sampler_joined_channel()->max_stack_bytes)
        return 0;
    size_t sent = 0;
    for (size_t left; (left = stack.high - sp - copied - sent) >= sizeof sp;) {
        struct sampler_message *message = sampler_claim(SAMPLER_OUTER_STACK);
        if (!message)
            break;
        size_t size = left < SAMPLER_PAYLOAD_BYTES ? left : SAMPLER_PAYLOAD_BYTES;
        uintptr_t from = sp + copied + sent;
        size_t count = copy_words(message->payload, from, readable_size(from, size));
        message->outer_size = sent;
        message->payload_size = count;
        sent += count;
        sampler_publish(message);
        if (count != size)
            break;
    }
    return sent;
}

void sampler_stack_add(struct sampler_message *message, uintptr_t sp)
{
    message->payload_size = copy_stack(message->payload, sp, sampler_joined_channel()->stack_bytes);
    message->python_size =
        message->payload_size
            ? sampler_python_capture(sp,
                                     is_on_own_stack(sp) ? stack.high : sp + message->payload_size,
                                     message->python, sizeof message->python)
            : 0;
    message->outer_size = send_outer_stack(sp, message->payload_size);
}
