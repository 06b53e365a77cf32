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
    /* No pop has sp or lr beside pc: that is the first half of Thumb's wide pop. */
    return word == 0xe12fff1e || (word & 0xffffe000) == 0xe8bd8000 || word == 0xe49df004 ||
           (word & 0xfffff000) == 0xe5bcf000 || word >> 16 == 0xeaff || word == 0xe12fff1c;
}

/* From Thumb: bx pc, or mold's mov ip, pc; bx ip. */
static bool enters_arm_stub(uint32_t word)
{
    return (word & 0xffff) == 0x4778 || word == 0x476046fc;
}

/* Each can be a whole function: b and a nop, or a b.w to a place nearby. */
static bool is_thumb_jump(uint32_t word)
{
    return (word & 0xfffff800) == 0xbf00e000 || (word & 0xf800ffc0) == 0xb800f000 ||
           (word & 0xf800ffc0) == 0xb800f7c0;
}

static bool ends_thumb_function(uint32_t word)
{
    uint32_t low = word & 0xffff, high = word >> 16;
    return !word || enters_arm_stub(word) || is_thumb_jump(word) || high == 0x4770 ||
           high >> 8 == 0xbd || low == 0xe8bd ||
           (word >> 28 != 14 && (low == 0x4770 || low >> 8 == 0xbd));
}

/* The stuff of linkers' stubs and start-up code, which are short: bx, and sums and loads at pc. */
static bool is_typical_of_arm_stub(uint32_t word)
{
    uint32_t high = word >> 16;
    return (word & 0xfffffff0) == 0xe12fff10 || bits(word, 27, 0) == 0x012fff1e || high == 0xe59f ||
           high == 0xe51f || high == 0xe08f || high == 0xe28f || (word & 0xffff0fff) == 0xe08c000f;
}

/* Halves of wide Thumb instructions begin as "always" does, but seldom make sense as ARM. */
static bool is_implausible_arm(const struct image *image, uint64_t address, uint32_t word)
{
    bool is_thumb_call = (word & 0x1f800) == 0xf000 && (word & 0x7c0) % 0x7c0 == 0;
    switch (word >> 24) {
    case 0xe8: /* ldm, stm: of another mode's registers */
    case 0xe9:
        return bits(word, 22, 22) || is_thumb_call;
    case 0xea: /* b, bl */
    case 0xeb:
        return !image_code_segment(image, address + 8 + 4 * signed_bits(word, 23, 0));
    case 0xec ... 0xee: /* a coprocessor other than iWMMXt (1), VFP (10, 11), or the system's (15)
                         */
        return !(0x8c02 >> bits(word, 11, 8) & 1);
    case 0xef: /* svc */
        return bits(word, 23, 0);
    default:
        return false;
    }
}

/* Roughly the logarithm of the odds that the word at @p address is ARM code. */
static int evidence_at(const struct image *image, uint64_t address)
{
    uint32_t word = code_at(image, address, 4), previous = code_at(image, address - 4, 4);
    unsigned top = word >> 24;
    if (word == 0xe12fff1e)
        return MAX_EVIDENCE + MAX_EVIDENCE;
    if (enters_arm_stub(word))
        return -3 * MAX_EVIDENCE;
    if (is_thumb_jump(word))
        return -MAX_EVIDENCE - MAX_EVIDENCE;
    if (is_typical_of_arm_stub(word))
        return MAX_EVIDENCE;
    if (is_implausible_arm(image, address, word))
        return -4;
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
