/*
 * A sample's registers leave out the status register, and a stripped file has no mapping symbols.
 * But most ARM instructions have the condition "always" in their top bits, and few words of Thumb
 * code do. Each word is evidence for its neighbours, and weaker across the end of a function.
 */
#include "unwind/arch/arm_mode.h"

#include "unwind/arch/decoder.h"

enum { REACH = 16 * 4, MAX_EVIDENCE = 12, MAX_EVIDENCE_ACROSS_END = 1 };

static bool ends_arm_function(uint32_t word)
{
    return word == 0xe12fff1e || (word & 0xffff8000) == 0xe8bd8000 || word == 0xe49df004 ||
           (word & 0xfffff000) == 0xe5bcf000;
}

static bool ends_thumb_function(uint32_t word)
{
    uint32_t low = word & 0xffff, high = word >> 16;
    return !word || (word & 0xffff) == 0x4778 || high == 0x4770 || high >> 8 == 0xbd ||
           low == 0xe8bd || (word >> 28 != 14 && (low == 0x4770 || low >> 8 == 0xbd));
}

/* Roughly the logarithm of the odds that the word at @p address is ARM code. */
static int evidence_at(const struct image *image, uint64_t address)
{
    uint32_t word = code_at(image, address, 4), previous = code_at(image, address - 4, 4);
    unsigned top = word >> 24;
    if (word == 0xe12fff1e)
        return MAX_EVIDENCE + MAX_EVIDENCE;
    if ((word & 0xffff) == 0x4778) /* bx pc, which leads from Thumb into an ARM stub */
        return -3 * MAX_EVIDENCE;
    if (top >= 0xe0 && top <= 0xe5)
        return 4;
    if (ends_arm_function(word) || word >> 16 == 0xe92d)
        return 4;
    bool is_near_branch = bits(word, 27, 16) == 0xaff || bits(word, 27, 16) == 0xa00;
    if (is_near_branch)
        return 3;
    if (top >> 4 == 14)
        return top == 0xe7 ? 0 : 1;
    /* Under any condition: mov, and loads and stores at sp. */
    unsigned form = bits(word, 27, 16);
    if (form == 0x1a0 || form == 0x3a0 || form == 0x58d || form == 0x59d)
        return 3;
    /* Literals say nothing. In ARM code, the conditions eq, ne, cs and cc come in long runs. */
    if (word >> 20 == 0 || word >> 20 == 0xfff || (top >= 0xf2 && top <= 0xf5))
        return 0;
    return top >> 4 > 3 ? -3 : word >> 29 == previous >> 29 ? 0 : -1;
}

/* The evidence that passes between @p earlier and the word after it. */
static int clamp_evidence(int evidence, uint32_t earlier)
{
    bool is_end = ends_arm_function(earlier) || ends_thumb_function(earlier);
    int limit = is_end ? MAX_EVIDENCE_ACROSS_END : MAX_EVIDENCE;
    return MAX(-limit, MIN(evidence, limit));
}

bool arm_is_arm_code(const struct image *image, uint64_t address)
{
    if (address % 4)
        return false;
    int before = 0, after = 0;
    for (uint64_t distance = REACH; distance; distance -= 4) {
        uint64_t earlier = address - distance, later = address + distance;
        before = clamp_evidence(before + evidence_at(image, earlier), code_at(image, earlier, 4));
        after = clamp_evidence(after + evidence_at(image, later), code_at(image, later - 4, 4));
    }
    return before + evidence_at(image, address) + after > 0;
}
