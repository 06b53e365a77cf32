#include "unwind/arch/x86_64_generated.h"

#include "unwind/arch/frame_state.h"
#include "unwind/arch/x86_64_decoder.h"

static bool could_be_return_address(const struct walk *walk, uint64_t pc)
{
    const struct mapping *mapping = maps_find(walk->input->maps, pc - 1);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    return image ? walk->input->arch->follows_call(image, pc + mapping->bias) : mapping != NULL;
}

/* Also where rbp has been pushed on top of it. */
static bool may_have_return_address_on_top(const struct walk *walk)
{
    uint64_t sp = walk->registers.values[RSP], top, rbp;
    if (!walk_read(walk, sp, &top) || (registers_get(&walk->registers, RBP, &rbp) && top == rbp &&
                                       !walk_read(walk, sp + 8, &top)))
        return true;
    return could_be_return_address(walk, top);
}

static enum generated_step step_without_frame(struct walk *walk, const struct x86_frame *frame)
{
    uint64_t sp = walk->registers.values[RSP], slot = sp + frame->return_offset, pc, rbp = 0;
    bool has_rbp = registers_get(&walk->registers, RBP, &rbp);
    if (!walk_read(walk, slot, &pc)) {
        walk->stop = STOP_COPY_ENDED;
        return GENERATED_STOPPED;
    }
    if (!could_be_return_address(walk, pc))
        return GENERATED_STOPPED;
    if (frame->rbp_offset >= 0) {
        /* A compiler that merely saves rbp does so in the caller too, where it leads astray. */
        const struct binary *caller = maps_find(walk->input->maps, pc - 1)->binary;
        bool is_usable = rbp == sp + frame->rbp_offset || caller->image || caller->jit_frames;
        has_rbp = is_usable && walk_read(walk, sp + frame->rbp_offset, &rbp);
    }
    walk->registers.known = 0;
    if (has_rbp)
        registers_set(&walk->registers, RBP, rbp);
    walk_return(walk, pc, slot + 8);
    return GENERATED_STEPPED;
}

static struct x86_frame frame_of_builtin(const struct site *site, const struct symbol *builtin)
{
    /* It builds the frame of its caller, which has none until then. */
    if (strstr(builtin->name, "BaselineOutOfLinePrologue"))
        return (struct x86_frame){.state = FRAME_MOVING};
    struct stack_copy code = {.start = builtin->address,
                              .bytes = image_bytes_at(site->binary->image, builtin->address)};
    struct x86_frame frame = x86_64_frame_state(&code, site->address);
    struct span done = span_slice(code.bytes, 0, site->address - code.start);
    bool may_have_built = done.size && memmem(done.bytes, done.size, "\x55\x48\x89\xe5", 4);
    if (!may_have_built && (frame.state == FRAME_UNKNOWN || frame.state == FRAME_LIKELY))
        return (struct x86_frame){.state = FRAME_ABSENT, .rbp_offset = -1};
    return frame;
}

enum generated_step x86_64_step_generated(struct walk *walk, const struct site *site,
                                          const struct symbol *builtin)
{
    if (!walk->is_interrupted)
        return GENERATED_HAS_FRAME;
    struct x86_frame frame =
        builtin ? frame_of_builtin(site, builtin)
                : x86_64_frame_state(&walk->input->code, walk->registers.values[RIP]);
    if (frame.state == FRAME_ABSENT)
        return step_without_frame(walk, &frame);
    if (frame.state == FRAME_MOVING ||
        (frame.state == FRAME_UNKNOWN && may_have_return_address_on_top(walk)))
        return GENERATED_STOPPED;
    walk->registers.values[RBP] += frame.unfinished_rbp_add;
    return GENERATED_HAS_FRAME;
}
