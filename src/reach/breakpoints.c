#include "reach/breakpoints.h"

#include "reach/identity.h"

/* Breakpoints that lie this close share a write; what lies between stays on shared pages. */
enum { LONGEST_GAP = 4096, LONGEST_WRITE = 256 * 1024 };

static bool has_name(const struct functions *functions, const struct reach_function *function,
                     const char *name)
{
    for (size_t i = 0; i < function->name_count; i++)
        if (strcmp(functions->names.items[function->first_name + i], name) == 0)
            return true;
    return false;
}

static bool is_loader_hook(const struct functions *functions, const struct reach_function *function)
{
    return has_name(functions, function, "_dl_debug_state") ||
           has_name(functions, function, "rtld_db_dlactivity") ||
           has_name(functions, function, "__dl_rtld_db_dlactivity");
}

struct breakpoints *breakpoints_create(struct binary *binary, bool covers_functions,
                                       bool hooks_loader)
{
    SCOPED(functions) struct functions functions = functions_of(binary);
    struct breakpoints *all = NEW(struct breakpoints);
    *all = (struct breakpoints){.binary = binary,
                                .identity = reach_identity_of(binary->image),
                                .trap = trap_instruction(binary->image->machine),
                                .covers_functions = covers_functions,
                                .is_stripped = functions.is_stripped};
    vector_each (function, &functions.sorted) {
        struct breakpoint breakpoint = {.address = function->address,
                                        .is_loader_hook =
                                            hooks_loader && is_loader_hook(&functions, function)};
        struct span code = image_bytes_at(binary->image, function->address);
        /* Unwinders know the return from a signal handler by its bytes, before it runs. */
        bool is_wanted = covers_functions && !has_name(&functions, function, "__restore_rt");
        if (!(is_wanted || breakpoint.is_loader_hook) || !all->trap.size ||
            code.size < all->trap.size || function->address % all->trap.size ||
            span_starts_with(code, all->trap.bytes, all->trap.size))
            continue;
        memcpy(breakpoint.original, code.bytes, all->trap.size);
        vector_push(&all->sorted, breakpoint);
    }
    return all;
}

void breakpoints_destroy(struct breakpoints *breakpoints)
{
    if (!breakpoints)
        return;
    vector_free(&breakpoints->sorted);
    vector_free(&breakpoints->first_calls);
    free(breakpoints);
}

struct breakpoint *breakpoints_find(const struct breakpoints *breakpoints, uint64_t address)
{
    size_t after = vector_rank(&breakpoints->sorted, address, address);
    struct breakpoint *found = after ? &breakpoints->sorted.items[after - 1] : NULL;
    return found && found->address == address ? found : NULL;
}

/* Code that is not as the file has it was patched by someone else, and is left alone. */
static bool edit(const struct breakpoint *breakpoint, struct span trap, uint8_t *code,
                 bool is_planting)
{
    if ((is_planting && breakpoint->was_hit && !breakpoint->is_loader_hook) ||
        memcmp(code, is_planting ? breakpoint->original : trap.bytes, trap.size) != 0)
        return false;
    memcpy(code, is_planting ? trap.bytes : breakpoint->original, trap.size);
    return true;
}

bool traced_mapping_write(const struct traced_mapping *traced, int memory_fd, bool is_planting)
{
    const struct breakpoints *all = traced->breakpoints;
    const struct breakpoint *items = all->sorted.items;
    uint64_t lowest = traced->start - traced->bias, limit = traced->end - traced->bias;
    size_t first = lowest ? vector_rank(&all->sorted, address, lowest - 1) : 0;
    size_t end = vector_rank(&all->sorted, address, limit - 1);
    OWNED_MEMORY uint8_t *code = memory_resize(NULL, LONGEST_WRITE + TRAP_MAX_BYTES, 1);
    for (size_t last; first < end; first = last + 1) {
        uint64_t start = items[first].address;
        for (last = first; last + 1 < end && items[last + 1].address - start < LONGEST_WRITE &&
                           items[last + 1].address - items[last].address < LONGEST_GAP;)
            last++;
        ssize_t size = items[last].address - start + all->trap.size;
        if (pread(memory_fd, code, size, start + traced->bias) != size)
            return false;
        bool is_changed = false;
        for (size_t i = first; i <= last; i++)
            is_changed |=
                edit(&items[i], all->trap, code + (items[i].address - start), is_planting);
        if (is_changed && pwrite(memory_fd, code, size, start + traced->bias) != size)
            return false;
    }
    return true;
}
