#include "unwind/art_code.h"

#include "base/text.h"
#include "elf/exports.h"

#include <dwarf.h>

static bool is_jit_cache(const char *path)
{
    return (strstr(path, "dalvik-") && strstr(path, "jit-code-cache")) ||
           (text_starts_with(path, "/memfd:") &&
            (strstr(path, "jit-cache") || strstr(path, "jit-zygote-cache")));
}

bool art_code_is_jit_cache(const struct binary *binary)
{
    return !binary->image && is_jit_cache(binary->path);
}

bool art_code_is_oat(const struct binary *binary)
{
    struct image *image = binary_image(binary);
    return image && image_find_export(image, "oatdata");
}

bool art_code_has_path(const char *path)
{
    return is_jit_cache(path) || text_ends_with(path, ".oat") || text_ends_with(path, ".odex") ||
           (strstr(path, "/dalvik-cache/") && text_ends_with(path, "@classes.dex"));
}

/* The mark is a rule for some scratch register, which first pushes and drops "DEX1". */
bool art_code_find_dex_pc(const struct cfi_row *row, struct cfi_rule *out)
{
    static const uint8_t mark[] = {DW_OP_const4u, 'D', 'E', 'X', '1', DW_OP_drop, DW_OP_bregx};
    for (size_t i = 0; i < CFI_REGISTERS; i++) {
        const struct cfi_rule *rule = &row->registers[i];
        struct span expression = {rule->expression, rule->offset};
        if (rule->how != CFI_IS_EXPRESSION || !span_starts_with(expression, mark, sizeof mark))
            continue;
        struct cursor operands = cursor_over(span_from(expression, sizeof mark));
        uint64_t number = cursor_uleb(&operands);
        *out = (struct cfi_rule){
            .how = CFI_IN_REGISTER, .base = number, .offset = (int32_t)cursor_sleb(&operands)};
        return number < CFI_REGISTERS && !operands.failed;
    }
    return false;
}
