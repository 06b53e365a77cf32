#include "elf/startup.h"

enum { FUNCTION_ALIGNMENT = 16, MAX_FUNCTION_SIZE = 128, MAX_DISTANCE = 512, MAX_DESTRUCTORS = 8 };

static void add(struct symbols *out, const char *name, uint64_t start, uint64_t end)
{
    symbols_add(out, (struct symbol){.address = start,
                                     .name = name,
                                     .size = MIN(end - start, UINT32_MAX),
                                     .rank = SYMBOL_LOCAL});
}

static void add_section(struct image *image, const char *section_name, const char *name,
                        struct symbols *out)
{
    struct section section = image_section(image, section_name);
    if (section.bytes.size && image_code_segment(image, section.address))
        add(out, name, section.address, section.address + section.bytes.size);
}

static bool is_at(const struct image *image, uint64_t address, const char *code)
{
    return span_starts_with(image_bytes_at(image, address), code, strlen(code));
}

static uint64_t after_endbr(const struct image *image, uint64_t address)
{
    return address + (is_at(image, address, "\xf3\x0f\x1e\xfa") ? 4 : 0);
}

/* The address that the operand at @p operand means, in an instruction that ends at @p end. */
static uint64_t relative(const struct image *image, uint64_t operand, size_t size, uint64_t end)
{
    struct cursor code = cursor_over(image_bytes_at(image, operand));
    return end + (size == 1 ? (int8_t)cursor_u8(&code) : (int32_t)cursor_u32(&code));
}

/*
 * __do_global_dtors_aux tests a flag first, and last calls deregister_tm_clones and sets that flag.
 * Returns where that call is, or 0.
 */
static uint64_t find_last_call(const struct image *image, uint64_t start)
{
    uint64_t test = after_endbr(image, start);
    if (!is_at(image, test, "\x80\x3d"))
        return 0;
    for (uint64_t call = test; call - test < MAX_FUNCTION_SIZE; call++)
        if (is_at(image, call, "\xe8") && is_at(image, call + 5, "\xc6\x05") &&
            is_at(image, call + 11, "\x01\x5d\xc3") &&
            relative(image, call + 7, 4, call + 12) == relative(image, test + 2, 4, test + 7))
            return call;
    return 0;
}

/* The four follow each other, and the last is a jump to the second. */
static bool add_crtbegin(const struct image *image, uint64_t destructor, struct symbols *out)
{
    uint64_t call = find_last_call(image, destructor);
    if (!call)
        return false;
    uint64_t deregister = relative(image, call + 1, 4, call + 5);
    for (uint64_t last = destructor; last - destructor < MAX_FUNCTION_SIZE;
         last += FUNCTION_ALIGNMENT) {
        uint64_t jump = after_endbr(image, last);
        size_t size = is_at(image, jump, "\xe9") ? 4 : is_at(image, jump, "\xeb") ? 1 : 0;
        uint64_t end = jump + 1 + size, target = relative(image, jump + 1, size, end);
        if (last < call || !size || target - deregister > MAX_FUNCTION_SIZE ||
            destructor - target > MAX_FUNCTION_SIZE)
            continue;
        add(out, "deregister_tm_clones", deregister, target);
        add(out, "register_tm_clones", target, destructor);
        add(out, "__do_global_dtors_aux", destructor, last);
        add(out, "frame_dummy", last, end);
        return true;
    }
    return false;
}

static bool add_crtbegin_after(const struct image *image, uint64_t start, struct symbols *out)
{
    start -= start % FUNCTION_ALIGNMENT;
    for (uint64_t at = start; at - start < MAX_DISTANCE; at += FUNCTION_ALIGNMENT)
        if (add_crtbegin(image, at, out))
            return true;
    return false;
}

void startup_add_symbols(struct image *image, struct symbols *out)
{
    add_section(image, ".init", "_init", out);
    add_section(image, ".fini", "_fini", out);
    if (image->machine != EM_X86_64)
        return;
    struct cursor destructors = cursor_over(image_section(image, ".fini_array").bytes);
    for (int i = 0; i < MAX_DESTRUCTORS && destructors.left; i++)
        if (add_crtbegin(image, cursor_u64(&destructors), out))
            return;
    /* lld leaves that array to relocations, but keeps the order of its inputs. */
    if (!add_crtbegin_after(image, image->entry, out))
        add_crtbegin_after(image, image_section(image, ".text").address, out);
}
