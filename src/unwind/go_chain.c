#include "unwind/go_chain.h"

#include "unwind/go_rows.h"

static bool returns_to(const struct maps *maps, uint64_t pc, const struct site *site)
{
    const struct mapping *mapping = maps_find(maps, pc - 1);
    return mapping && mapping->binary == site->binary && pc - 1 + mapping->bias == site->address;
}

/* The chain begins with the frames that are known, less the callers of those without a record. */
static struct cursor chain_beyond(struct sites *sites, const struct unwind_input *input,
                                  const struct unwound *known)
{
    struct cursor chain = cursor_over(span_from(input->chain, sizeof(uint64_t)));
    for (size_t i = 1; i < known->sites.count; i++) {
        struct cursor rest = chain;
        if (returns_to(input->maps, cursor_u64(&rest) & unwind_address_mask(input),
                       sites_get(sites, known->sites.items[i])))
            chain = rest;
    }
    return chain;
}

/* Whether the function keeps the frame pointer at a call, so that the chain has its caller next. */
static bool has_frame_record(const struct site *site, const struct go_function *function)
{
    int32_t size;
    return go_table_frame_size(binary_go_table(site->binary), function, site->address, &size) &&
           size && !function->writes_sp && !go_is_injected(function);
}

static bool are_in_one_function(const struct site *one, const struct site *other)
{
    struct go_function function;
    return one->binary == other->binary &&
           go_table_find(binary_go_table(one->binary), one->address, &function) &&
           other->address >= function.start && other->address < function.end;
}

enum stop go_chain_follow(struct sites *sites, const struct unwind_input *input,
                          struct unwound *out)
{
    const struct arch *arch = input->arch;
    const struct site *last = sites_get(sites, out->sites.items[out->sites.count - 1]);
    struct go_function function;
    if (!input->chain.size || !arch->direct_call_target ||
        !binary_go_table(last->binary)->has_sound_frame_pointers ||
        !go_table_find(binary_go_table(last->binary), last->address, &function) ||
        go_leaves_goroutine(&function))
        return STOP_STACK_SWITCH;

    /*
     * The first caller must call this very function. C may keep anything in the frame pointer, and
     * before Go 1.21 systemstack had no record, so that the chain skips its caller.
     */
    struct cursor chain = chain_beyond(sites, input, out);
    uint64_t callee = function.start;
    while (chain.left && out->sites.count < UNWIND_MAX_FRAMES) {
        uint64_t pc = cursor_u64(&chain) & unwind_address_mask(input);
        const struct mapping *mapping = maps_find(input->maps, pc - 1);
        if (!mapping || !binary_image(mapping->binary) ||
            !go_table_find(binary_go_table(mapping->binary), pc - 1 + mapping->bias, &function) ||
            (callee &&
             arch->direct_call_target(mapping->binary->image, pc + mapping->bias) != callee))
            break;
        const struct site_slot *slot =
            sites_find(sites, arch, mapping->binary, pc - 1 + mapping->bias, true);
        vector_push(&out->sites, slot->site);
        if (slot->rule.kind == SHORT_ROOT)
            return STOP_ROOT;
        if (!has_frame_record(sites_get(sites, slot->site), &function))
            break;
        callee = 0;
    }
    return STOP_STACK_SWITCH;
}

bool go_chain_complete(struct sites *sites, const struct unwind_input *input, struct unwound *out)
{
    size_t count = out->sites.count;
    /* Amid a function's calls of itself, nothing tells how many of them the chain has skipped. */
    if (!count || (count > 1 && are_in_one_function(sites_get(sites, out->sites.items[count - 1]),
                                                    sites_get(sites, out->sites.items[count - 2]))))
        return false;
    if (go_chain_follow(sites, input, out) == STOP_ROOT)
        return true;
    out->sites.count = count;
    return false;
}
