#include "runtime/mixed_walk.h"

/* 0 where no mapping holds the pc. */
static site_id site_at_pc(const struct walk *walk)
{
    const struct arch *arch = walk->input->arch;
    uint64_t address = walk->registers.values[arch->pc] - !walk->is_interrupted;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    if (!mapping)
        return 0;
    return sites_find(walk->sites, arch, mapping->binary, address + mapping->bias,
                      !walk->is_interrupted)
        ->site;
}

void mixed_walk_add(struct mixed_walk *mixed, enum runtime_id runtime, managed_function_id function,
                    uint32_t line, enum frame_flag flags)
{
    const struct walk *walk = &mixed->walk;
    struct mixed_frame frame = {.sp = walk->registers.values[walk->input->arch->sp],
                                .site = function ? 0 : site_at_pc(walk),
                                .function = function,
                                .line = line,
                                .runtime = runtime,
                                .flags = flags};
    vector_push(mixed->frames, frame);
}

void mixed_walk_add_stub(struct mixed_walk *mixed, enum runtime_id runtime,
                         managed_function_id function)
{
    mixed_walk_add(mixed, runtime, 0, 0, 0);
    mixed->frames->items[mixed->frames->count - 1].function = function;
}

void mixed_walk_add_native(struct mixed_walk *mixed, enum frame_flag flags)
{
    mixed_walk_add(mixed, RUNTIME_UNKNOWN, 0, 0, flags);
    mixed->frames->count -= !mixed->frames->items[mixed->frames->count - 1].site;
}

uint64_t mixed_walk_preserved_registers(const struct arch *arch)
{
    /* rbx, rbp and r12 to r15; ebx, ebp, esi and edi. */
    enum { X86_64_PRESERVED = 0xf048, I386_PRESERVED = 0xe8 };
    return arch->lr ? arch->preserved : arch->word_size == 8 ? X86_64_PRESERVED : I386_PRESERVED;
}
