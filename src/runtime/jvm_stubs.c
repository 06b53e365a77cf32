#include "runtime/jvm_stubs.h"

#include "elf/exports.h"

#include <strings.h>

enum { MAX_STUBS = 4096 };

/* StubCodeDesc, which the VMStructs tables leave out. */
struct description {
    uint64_t next, group, name, start, end;
};

void jvm_stubs_init(struct jvm_stubs *stubs, const struct runtime_process *process)
{
    uint64_t list = image_find_symbol(binary_image(process->binary), "_ZN12StubCodeDesc5_listE");
    *stubs = (struct jvm_stubs){.process = process, .list = list ? list + process->load_bias : 0};
}

void jvm_stubs_deinit(struct jvm_stubs *stubs)
{
    vector_free(&stubs->known);
}

static int compare_stubs(const void *one, const void *other)
{
    return COMPARE(((const struct jvm_stub *)one)->start, ((const struct jvm_stub *)other)->start);
}

/* The list only grows, at its front. An entry has no end until its stub has been generated. */
static void read_new_stubs(struct jvm_stubs *stubs)
{
    struct process_memory *memory = stubs->process->memory;
    uint64_t at = process_memory_number(memory, stubs->list, 8), last_known = stubs->newest;
    size_t count = stubs->known.count;
    struct description entry;
    for (size_t i = 0; i < MAX_STUBS && stubs->known.count < MAX_STUBS && at != last_known &&
                       process_memory_read(memory, at, &entry, sizeof entry);
         i++, at = entry.next) {
        char name[96];
        if (entry.end <= entry.start ||
            !process_memory_string(memory, entry.name, name, sizeof name))
            continue;
        if (stubs->newest == last_known)
            stubs->newest = at;
        struct managed_function_name function = {.runtime = RUNTIME_JVM, .symbol = name};
        vector_push(&stubs->known,
                    (struct jvm_stub){
                        .start = entry.start,
                        .end = entry.end,
                        .function = managed_functions_intern(stubs->process->functions, &function),
                        .switches_stacks = strncasecmp(name, "cont", strlen("cont")) == 0,
                    });
    }
    if (stubs->known.count > count)
        vector_sort(&stubs->known, compare_stubs);
}

const struct jvm_stub *jvm_stubs_find(struct jvm_stubs *stubs, uint64_t address)
{
    read_new_stubs(stubs);
    size_t rank = vector_rank(&stubs->known, start, address);
    return rank && address < stubs->known.items[rank - 1].end ? &stubs->known.items[rank - 1]
                                                              : NULL;
}
