/*
 * Runs a dex file's shop.Cart.checkOut() in the real interpreter of Debian's libart 11, for some
 * CPU time after each line of input. ART's own code loads the file and lists it. There is no class
 * library to start a runtime with, so the thread and the methods are made here.
 *
 *   art_nterp DEX SECONDS [INDEX CODE_ITEM]... : of each method, checkOut() first
 */
#include "spin.h"

#include <asm/prctl.h>
#include <assert.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int ExtDexFileOpenFromMemory(const void *bytes, size_t *size, const char *name, void **error,
                             void ***out);
void list_dex(void *thread,
              void *dex) __asm__("_ZN3art24AddNativeDebugInfoForDexEPNS_6ThreadEPKNS_7DexFileE");
void *nterp_entry(void) __asm__("_ZN3art11interpreter18GetNterpEntryPointEv");

enum { THREAD_SELF = 0xe8, THREAD_CACHE = 0xa50, CACHE_ENTRIES = 256, INVOKE_STATIC = 0x71 };
enum { PUBLIC_STATIC = 9, CODE_ITEM_HEADER = 16, MAX_METHODS = 16 };

struct method {
    uint32_t owner, flags, code_item, index;
    uint16_t slot, hotness;
    void *data;
    void (*entry)(struct method *method);
};

/* References have 32 bits. */
struct heap {
    struct {
        uint32_t header[4], dex_cache;
    } owner;
    struct {
        uint32_t header[4];
        void *dex;
    } dex_cache;
};

static struct method methods[MAX_METHODS];
static uintptr_t thread[4096];

KEPT static void native_pay(struct method *method __attribute__((unused)))
{
    for (volatile int i = 0; i < 200; i++)
        continue;
}

/* The interpreter looks for a call's target in the thread's cache before it asks the runtime. */
static void resolve_calls(const uint8_t *code_item)
{
    const uint16_t *units = (const void *)(code_item + CODE_ITEM_HEADER);
    for (const uint16_t *at = units; at < units + units[-2]; at++) {
        uintptr_t *entry = thread + THREAD_CACHE / 8 + (uintptr_t)at / 4 % CACHE_ENTRIES * 2;
        if (*at == INVOKE_STATIC) {
            entry[0] = (uintptr_t)at;
            entry[1] = (uintptr_t)&methods[at[1]];
        }
    }
}

int main(int count, char **arguments)
{
    int fd = open(arguments[1], O_RDONLY);
    size_t size = lseek(fd, 0, SEEK_END);
    const uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    struct heap *heap = mmap(NULL, sizeof *heap, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    void *error, **opened;
    assert(ExtDexFileOpenFromMemory(bytes, &size, arguments[1], &error, &opened));
    heap->owner.dex_cache = (uintptr_t)&heap->dex_cache;
    list_dex(NULL, heap->dex_cache.dex = opened[7]);
    thread[THREAD_SELF / 8] = (uintptr_t)thread;
    assert(syscall(SYS_arch_prctl, ARCH_SET_GS, thread) == 0);
    for (int i = 3; i < count; i += 2) {
        uint32_t index = atoi(arguments[i]), code_item = atoi(arguments[i + 1]);
        methods[index] = (struct method){(uintptr_t)&heap->owner, PUBLIC_STATIC, code_item, index,
                                         .entry = nterp_entry()};
        resolve_calls(bytes + code_item);
    }
    for (uint32_t i = 0; i < MAX_METHODS; i++)
        if (!methods[i].entry)
            methods[i] =
                (struct method){(uintptr_t)&heap->owner, PUBLIC_STATIC, 0, i, .entry = native_pay};
    struct method *first = &methods[atoi(arguments[3])];
    while (write(1, "\n", 1) == 1 && getchar() != EOF) {
        for (struct budget budget = budget_of(atof(arguments[2])); budget_lasts(&budget);) {
            for (int i = 0; i < MAX_METHODS; i++)
                methods[i].hotness = 0;
            first->entry(first);
        }
    }
    return 0;
}
