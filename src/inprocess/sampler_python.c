#include "inprocess/sampler_python.h"

#include "inprocess/python_objects.h"
#include "inprocess/sampler_pages.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { PROBED_PAGES = 32, DESCRIBED_CODES = 4096, MAX_FRAMES = 1100 };
/* So many samples in a row do not have a wild pointer: Python has another allocator. */
enum { MAX_REFUSING_SAMPLES = 3 };

/* Weak, as a dlsym() that fails calls the allocator, in every program that is not Python. */
__attribute__((weak)) const char *Py_GetVersion(void);

static struct python_process python;
/* It only looks up a thread-specific value, with or without the GIL. */
static void *(*this_thread_state)(void);
/* Of each code that was sent, the cookie and what of the address does not choose the place. */
static _Atomic uint64_t described[DESCRIBED_CODES];

/* Whether objects can be on pages that are not known. */
static atomic_bool must_probe;
static atomic_uint refusing_samples;

/* One sample's access to memory. */
struct access {
    uintptr_t stack_low, stack_high;
    uintptr_t probed_pages[PROBED_PAGES];
    bool has_refused;
};

static bool is_readable(struct access *access, uintptr_t page)
{
    uintptr_t *probed = &access->probed_pages[page % PROBED_PAGES];
    if (!page)
        return false;
    if (*probed == page || sampler_page_is_known(page) ||
        (page >= access->stack_low / SAMPLER_PAGE_BYTES &&
         page * SAMPLER_PAGE_BYTES < access->stack_high))
        return true;
    access->has_refused |= !must_probe;
    if (!must_probe || !sampler_page_probe(page))
        return false;
    *probed = page;
    return true;
}

/* A sanitizer would object to memcpy(). */
static bool read_own_memory(void *context, uint64_t address, void *out, size_t size)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    if (address + size < address)
        return false;
    for (uint64_t page = address / SAMPLER_PAGE_BYTES; page * SAMPLER_PAGE_BYTES < address + size;
         page++)
        if (!is_readable(context, page))
            return false;
    const volatile uint8_t *from = (const void *)(uintptr_t)address;
    size_t at = 0;
    for (; at + sizeof(word) <= size; at += sizeof(word))
        *(word *)((uint8_t *)out + at) = *(const volatile word *)(from + at);
    for (; at < size; at++)
        ((uint8_t *)out)[at] = from[at];
    return true;
}

bool sampler_python_find(void)
{
    if (!Py_GetVersion || this_thread_state)
        return this_thread_state;
    const char *type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    const struct python_layout *layout = NULL;
    if (type && sizeof(void *) == 8 && !dlsym(RTLD_DEFAULT, "_Py_DecRefShared")) {
        char *rest;
        unsigned major = strtoul(Py_GetVersion(), &rest, 10);
        layout = python_layout_of(major, *rest ? strtoul(rest + 1, NULL, 10) : 0);
    }
    if (layout &&
        *(const long *)(const void *)(type + PYTHON_BASIC_SIZE_OFFSET) == layout->code.size) {
        python = (struct python_process){layout, (uintptr_t)type, NULL, read_own_memory,
                                         read_own_memory};
        this_thread_state = (void *(*)(void))dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    }
    dlerror(); /* The program is not to find ours. */
    if (!this_thread_state)
        return false;
    sampler_pages_begin();
    void *block = malloc(1);
    if (!sampler_page_is_known((uintptr_t)block / SAMPLER_PAGE_BYTES))
        must_probe = true;
    free(block);
    return true;
}

/* glibc gives threads heaps of their own. It cannot start one without the probe's system call. */
void sampler_python_note_thread(void)
{
    must_probe = true;
}

void sampler_python_forget(void)
{
    for (size_t i = 0; this_thread_state && i < DESCRIBED_CODES; i++)
        atomic_store_explicit(&described[i], 0, memory_order_relaxed);
}

size_t sampler_python_capture(uintptr_t stack_low, uintptr_t stack_high, void *out, size_t room)
{
    uintptr_t thread = this_thread_state ? (uintptr_t)this_thread_state() : 0;
    if (!thread)
        return 0;
    struct access access = {.stack_low = stack_low, .stack_high = stack_high};
    struct python_process process = python;
    process.context = &access;
    struct python_chain *chain = out;
    size_t fitting = (room - sizeof *chain) / sizeof *chain->frames;
    python_read_chain(&process, thread, chain, fitting < MAX_FRAMES ? fitting : MAX_FRAMES);
    size_t size = sizeof *chain + chain->count * sizeof *chain->frames;
    /* Code may be freed, and the process gone, before Sonde could read it. */
    for (const struct python_frame *at = chain->frames; at < chain->frames + chain->count; at++) {
        _Atomic uint64_t *place = &described[at->code / 16 % DESCRIBED_CODES];
        uint64_t mark = at->code / 16 / DESCRIBED_CODES << 32 | at->cookie;
        struct python_description *description = (void *)((uint8_t *)out + size);
        if (atomic_load_explicit(place, memory_order_relaxed) == mark ||
            !python_describe_code(&process, at->code, description, room - size))
            continue;
        size += description->size;
        atomic_store_explicit(place, mark, memory_order_relaxed);
    }
    if (!access.has_refused)
        atomic_store_explicit(&refusing_samples, 0, memory_order_relaxed);
    else if (++refusing_samples >= MAX_REFUSING_SAMPLES)
        must_probe = true;
    return size;
}
