#include "unwind/go_rows.h"

#include "base/text.h"

static bool is_named(const struct go_function *function, const char *name)
{
    return strcmp(function->name, name) == 0;
}

bool go_is_injected(const struct go_function *function)
{
    return is_named(function, "runtime.asyncPreempt") || is_named(function, "runtime.sigpanic");
}

bool go_returns_from_signal(const struct go_function *function)
{
    return text_starts_with(function->name, "runtime.sigreturn");
}

bool go_leaves_goroutine(const struct go_function *function)
{
    return is_named(function, "runtime.mcall") || is_named(function, "runtime.morestack");
}

/*
 * A program's entry code is not marked as a top frame. The signal handler is, but the kernel's
 * frame leads on from it.
 */
static bool is_outermost(const struct go_function *function)
{
    if (text_starts_with(function->name, "_rt0_"))
        return !strstr(function->name, "_lib");
    return function->is_top_frame && !is_named(function, "runtime.sigtramp");
}

/* A callback from C makes the same frame on the goroutine's stack as it has on the thread's. */
bool go_switches_stacks(const struct go_function *function)
{
    return function->writes_sp && !function->is_top_frame &&
           !is_named(function, "runtime.cgocallback");
}

/*
 * Assembly need not keep the link register at the bottom of its frame. Where C calls Go, its
 * registers are saved, and its frames may need them.
 */
static bool has_frame_of_its_own(const struct arch *arch, const struct go_function *function)
{
    if (!arch->lr)
        return is_named(function, "crosscall2");
    return function->is_assembly && !is_outermost(function) && !function->writes_sp &&
           !go_is_injected(function) && !go_is_made_up_caller(function);
}

bool go_is_made_up_caller(const struct go_function *function)
{
    return is_named(function, "runtime.goexit") || is_named(function, "runtime.systemstack_switch");
}

/* Go keeps the link register at the bottom of a frame. */
static void describe_with_link_register(const struct arch *arch, int32_t frame_size,
                                        struct cfi_row *row)
{
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = arch->sp, .offset = frame_size},
                            .return_register = arch->lr};
    if (frame_size)
        row->registers[arch->lr] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -frame_size};
}

/* The handler pushes the link register, and puts the pc into it. */
static void describe_injection_with_link_register(const struct arch *arch, struct cfi_row *row)
{
    int32_t pushed = arch->word_size == 8 ? 16 : 4;
    row->registers[arch->pc] =
        row->cfa.offset
            ? (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -row->cfa.offset - pushed}
            : (struct cfi_rule){.how = CFI_IN_REGISTER, .base = arch->lr};
    row->registers[arch->lr] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -pushed};
    row->cfa.offset += pushed;
    row->return_register = arch->pc;
}

static bool find_by_frame_size(const struct go_table *table, const struct arch *arch,
                               const struct go_function *function, uint64_t address,
                               struct cfi_row *row)
{
    int32_t frame_size;
    if (!go_table_frame_size(table, function, address, &frame_size))
        return false;
    if (arch->lr)
        describe_with_link_register(arch, frame_size, row);
    else
        arch->describe_go(frame_size, row);
    row->is_signal_frame = go_is_injected(function);
    if (row->is_signal_frame && arch->lr)
        describe_injection_with_link_register(arch, row);
    if (is_outermost(function))
        row->registers[row->return_register].how = CFI_UNDEFINED;
    return true;
}

static bool find_by_instructions(struct tables *tables, const struct arch *arch,
                                 const struct go_site *site, struct cfi_row *row)
{
    struct code_range code = {.start = site->function.start, .end = site->function.end};
    return arch->derive_go && !go_leaves_goroutine(&site->function) &&
           arch->derive_go(tables, &code, site->address, site->is_call, row);
}

bool go_site_at(struct binary *binary, uint64_t address, bool is_call, struct go_site *out)
{
    const struct go_table *table = binary_go_table(binary);
    *out = (struct go_site){.address = address, .is_call = is_call};
    /* No function of Go's ends in a call. */
    if (!go_table_find(table, address + is_call, &out->function))
        return false;
    out->returns_to_start = address < out->function.start;
    return true;
}

bool go_find_row(struct tables *tables, const struct arch *arch, const struct go_site *site,
                 struct cfi_row *row)
{
    const struct go_function *function = &site->function;
    if (go_returns_from_signal(function))
        return arch->describe && arch->describe(tables->binary, site->address, site->is_call, row);
    if (go_switches_stacks(function))
        return find_by_instructions(tables, arch, site, row);
    /* Around vfork the return address is in a register, and the frame's size is negative. */
    return (has_frame_of_its_own(arch, function) &&
            find_by_instructions(tables, arch, site, row)) ||
           find_by_frame_size(binary_go_table(tables->binary), arch, function,
                              site->address + site->returns_to_start, row) ||
           find_by_instructions(tables, arch, site, row);
}
