#include "unwind/other_stack.h"

enum { MIN_PAGE_SIZE = 4096, MIN_MAPPED_ADDRESS = 32768 };
/* In bytes of code: from a function's start to a site, and from a switch to a site. */
enum { MAX_FUNCTION_SCAN = 65536, MAX_SWITCH_DISTANCE = 256 };
/* What the code that starts a coroutine leaves between the first frame and the stack's end. */
enum { MAX_ENTRY_FRAME = 256 };
/* ARM's kernels load ahead of what they store, and lose that when a load faults. */
enum { MAX_LOST_ON_ARM = 128 };

/* A wrong table or a reused frame pointer gives any number, and few of them could be a slot. */
static bool could_be_slot(const struct unwind_input *input, uint64_t address)
{
    return address % input->arch->word_size == 0 && address >= MIN_MAPPED_ADDRESS &&
           address >> (input->arch->word_size == 8 ? 56 : 32) == 0;
}

/* Anonymous code does not count: a stack can be executable itself. */
static bool has_file_between(const struct maps *maps, uint64_t low, uint64_t high)
{
    for (const struct mapping *mapping = maps_find_from(maps, low);
         mapping && mapping->start < high; mapping = maps_find_from(maps, mapping->end))
        if (mapping->start > low && mapping->binary->kind == BINARY_FILE)
            return true;
    return false;
}

bool other_stack_holds(const struct unwind_input *input, uint64_t sp, uint64_t address)
{
    return could_be_slot(input, address) &&
           (address < sp ? sp - address > MIN_PAGE_SIZE
                         : has_file_between(input->maps, sp, address));
}

/*
 * A slot has been written, so it is in no page that the kernel could not read: the stack has ended
 * before it. On ARM the last frames before such a page are lost. The main stack, which is above all
 * files, is no coroutine's.
 */
static bool is_at_end_of_memory(const struct unwind_input *input, uint64_t address)
{
    uint64_t end = input->stack.start + input->stack.bytes.size, lost = -end % MIN_PAGE_SIZE;
    return input->is_copy_short && input->stack.bytes.size &&
           lost <= (input->arch->lr ? MAX_LOST_ON_ARM : 0) &&
           address + input->arch->word_size - end <= lost + MAX_ENTRY_FRAME &&
           has_file_between(input->maps, end - 1, UINT64_MAX);
}

enum stop other_stack_stop(const struct unwind_input *input, uint64_t sp, uint64_t address)
{
    if (other_stack_holds(input, sp, address) || is_at_end_of_memory(input, address))
        return STOP_STACK_SWITCH;
    return address >= sp && could_be_slot(input, address) ? STOP_COPY_ENDED : STOP_BAD_UNWIND_INFO;
}

static uint64_t function_start(const struct site *site)
{
    const struct symbol *symbol =
        site->function ? NULL : binary_find_symbol(site->binary, site->address);
    return symbol ? symbol->address : site->function;
}

/* Prologues, epilogues and alloca set the stack pointer too, but to what came from it. */
static bool switches_between(const struct arch *arch, const struct image *image, uint64_t start,
                             uint64_t end)
{
    struct span code = image_bytes_at(image, start);
    uint64_t from_stack = UINT64_C(1) << arch->sp | UINT64_C(1) << arch->fp;
    bool has_switched = false;
    for (uint64_t at = start; at < end; at++) {
        struct register_move move;
        if (!arch->decode_move(span_from(code, at - start), at, &move))
            continue;
        bool is_from_stack = from_stack >> move.from & 1;
        if (move.to == arch->sp && move.from != arch->sp)
            has_switched = !is_from_stack;
        else if (is_from_stack && !move.loads)
            from_stack |= UINT64_C(1) << move.to;
    }
    return has_switched;
}

/* Most sites are settled by the code just before them. */
static bool scan_for_switch(const struct arch *arch, const struct site *site)
{
    const struct image *image = binary_image(site->binary);
    uint64_t end = site->address;
    uint64_t start = image && image->machine == arch->machine ? function_start(site) : 0;
    return start && end - start <= MAX_FUNCTION_SCAN &&
           switches_between(arch, image, end - MIN(end - start, MAX_SWITCH_DISTANCE), end) &&
           switches_between(arch, image, start, end);
}

static bool switches_stacks(const struct arch *arch, struct site *site)
{
    enum { NOT_SCANNED, STAYS, SWITCHES };
    unsigned char known = atomic_load_explicit(&site->stack_switch, memory_order_relaxed);
    if (known == NOT_SCANNED) {
        known = scan_for_switch(arch, site) ? SWITCHES : STAYS;
        atomic_store_explicit(&site->stack_switch, known, memory_order_relaxed);
    }
    return known == SWITCHES;
}

/* Where two stacks are neighbours, the copy runs on into the second, and the walk with it. */
bool other_stack_is_entered(struct sites *sites, const struct arch *arch, const struct unwound *out)
{
    size_t count = out->sites.count;
    for (size_t i = out->stop == STOP_COPY_ENDED || !count ? 0 : count - 1; i < count; i++)
        if (switches_stacks(arch, sites_get(sites, out->sites.items[i])))
            return true;
    return false;
}
