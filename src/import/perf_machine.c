#include "import/perf_machine.h"

#include "base/text.h"
#include "binary/kallsyms.h"

/* Where each architecture links its kernel. Randomisation keeps it within these ranges. */
static const char *by_kernel_text(uint64_t address)
{
    if (address >= UINT64_C(0xffffffff81000000) && address < UINT64_C(0xffffffffc0000000))
        return "x86_64";
    if (address >= UINT64_C(0xffff000000000000) && address < UINT64_C(0xffffffff00000000))
        return "aarch64";
    if (!address || address > UINT32_MAX)
        return NULL;
    return address >> 24 == 0xc1 || address >> 24 == 0x81 ? "i686"
           : (address & 0xffffff) >> 12 == 8              ? "arm"
                                                          : NULL;
}

static const char *by_path(const char *path)
{
    static const char *const patterns[][2] = {
        {"x86_64", "x86_64"}, {"x86-64", "x86_64"}, {"aarch64", "aarch64"}, {"/arm64", "aarch64"},
        {"gnueabi", "arm"},   {"armhf", "arm"},     {"/i386-", "i686"},     {"/i686-", "i686"}};
    for (size_t i = 0; i < ARRAY_COUNT(patterns); i++)
        if (strstr(path, patterns[i][0]))
            return patterns[i][1];
    return NULL;
}

void machine_clues_add_map(struct machine_clues *clues, const struct record *map)
{
    if (text_starts_with(record_text(map), KERNEL_NAME))
        clues->by_kernel = by_kernel_text(map->map.file_offset);
    else if (!clues->by_library)
        clues->by_library = by_path(record_text(map));
}

const char *machine_clues_verdict(const struct machine_clues *clues, uint64_t register_mask)
{
    /* Bit 32 is arm64's pc. x86-64 refuses bits 12 to 15, its segment registers. */
    if ((register_mask >> 31 & 3) == 3)
        return "aarch64";
    if ((register_mask & 0xffffffff) >> 12 == 0xff0)
        return "x86_64";
    return clues->by_kernel ? clues->by_kernel : clues->by_library;
}
