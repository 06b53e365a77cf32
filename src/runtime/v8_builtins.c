#include "runtime/v8_builtins.h"

#include "base/text.h"
#include "runtime/v8_builtin_list.h"

#define PREFIX "Builtins_"
#define NO_BUILTIN UINT64_MAX

enum { MAX_BUILTIN_BYTES = 1 << 20, MAX_TRIED_ROOTS = 1024 };

static struct v8_builtin describe(const struct runtime_process *process, struct image *image,
                                  const struct symbol *symbol, const char *name)
{
    bool is_jumped_to = runtime_matches(
        "BaselineLeaveFrame InterpreterEnterAt* BaselineOrInterpreterEnterAt*", name);
    bool is_handler = text_ends_with(name, "Handler") && !text_starts_with(name, "Atomics");
    struct v8_builtin builtin = {
        .address = symbol->address,
        .is_interpreter = is_handler || runtime_matches("Interpreter* Baseline*", name),
        .runs_in_function = is_jumped_to || text_starts_with(name, "InterpreterEntryTrampoline")};
    struct span code =
        span_slice(image_bytes_at(image, symbol->address), 0, MIN(symbol->size, MAX_BUILTIN_BYTES));
    v8_returns_derive(process->arch, code, is_jumped_to ? V8_ENTRY_IN_FRAME : V8_ENTRY_BUILTIN,
                      &builtin.returns, NULL);
    return builtin;
}

static uint64_t look_up(struct v8_builtins *builtins, uint64_t address)
{
    struct binary *binary = builtins->process->binary;
    const struct symbol *symbol = symbols_find(&builtins->listed, address);
    const char *name = symbol ? symbol->name : NULL;
    for (size_t i = 0; !name && (symbol = binary_find_alias(binary, address, i)); i++)
        name = text_starts_with(symbol->name, PREFIX) ? symbol->name + strlen(PREFIX) : NULL;
    struct image *image = binary_image(binary);
    if (!name || !image)
        return NO_BUILTIN;
    uint64_t value = map_get(&builtins->by_address, symbol->address);
    if (!value) {
        vector_push(&builtins->known, describe(builtins->process, image, symbol, name));
        map_set(&builtins->by_address, symbol->address, value = builtins->known.count);
    }
    return value;
}

const struct v8_builtin *v8_builtins_find(struct v8_builtins *builtins, uint64_t address)
{
    uint64_t value = map_get(&builtins->by_address, address);
    if (!value)
        map_set(&builtins->by_address, address, value = look_up(builtins, address));
    return value == NO_BUILTIN ? NULL : &builtins->known.items[value - 1];
}

void v8_builtins_seek_list(struct v8_builtins *builtins, const struct maps *maps,
                           uint64_t root_register)
{
    if (builtins->known.count || builtins->listed.sorted.count ||
        builtins->tried_roots.count >= MAX_TRIED_ROOTS ||
        map_get(&builtins->tried_roots, root_register))
        return;
    map_set(&builtins->tried_roots, root_register, 1);
    if (v8_builtin_list_read(builtins->process, maps, root_register, &builtins->listed))
        map_deinit(&builtins->by_address);
}

void v8_builtins_deinit(struct v8_builtins *builtins)
{
    vector_each (builtin, &builtins->known)
        vector_free(&builtin->returns);
    vector_free(&builtins->known);
    map_deinit(&builtins->by_address);
    map_deinit(&builtins->tried_roots);
    symbols_deinit(&builtins->listed);
}
