/*
 * The cache of unwind rules. A site is an address in a binary at which a frame stands; its rule is
 * decoded on first use, and serves every process that maps the binary.
 */
#pragma once

#include "base/arena.h"
#include "unwind/arch.h"
#include "unwind/maps.h"
#include "unwind/stop.h"

enum short_kind {
    SHORT_FROM_SP, /* the CFA is the stack pointer plus `cfa_offset` */
    SHORT_FROM_FP,
    SHORT_ROOT,
    SHORT_NONE, /* only the complete path will do */
};

/** Enough of a row for the common case, in which the pc, sp and frame pointer suffice. */
struct short_rule {
    int32_t cfa_offset : 30;
    uint32_t kind : 2;
    int16_t return_offset; /* from the CFA, or 0 if the address is in the link register */
    int16_t fp_offset;     /* from the CFA, or 0 if the frame pointer is unchanged */
};

struct site_slot {
    uint64_t address;
    uint32_t binary_and_kind; /* 0 in a free slot */
    uint32_t site;
    struct short_rule rule;
};
_Static_assert(sizeof(struct site_slot) == 24, "sets the cache misses of a warm frame");

struct site {
    struct binary *binary;
    uint64_t address;          /* the binary's own; within the call instruction if `is_call` */
    uint64_t function;         /* where the unwind tables say that its function starts, or 0 */
    const struct cfi_row *row; /* kept once the complete path has needed it */
    bool is_call;
    bool is_signal_return; /* the kernel put its address on the stack, and no call did */
    bool is_proved_call;
    bool has_row;
    uint8_t stop; /* without a row: why not */
};

enum { RECENT_SLOTS = 2048, STACK_ALIGNMENT = 16 };

struct recent_slot {
    struct site_slot slot;
    size_t mapping; /* its index, in whichever process that was */
};

/** Zero is an empty cache. One thread at a time. */
struct sites {
    struct site_slot *slots;
    size_t slot_mask;
    VECTOR(struct site) all; /* a site's id is its index; id 0 is none */
    VECTOR(struct tables *) tables;
    struct arena rows;
    struct recent_slot *recent; /* what last stood at each stack pointer, modulo RECENT_SLOTS */
};

/** Forget everything. Site ids start again. */
void sites_deinit(struct sites *sites);
/** For sites_find() alone. */
const struct site_slot *sites_add(struct sites *sites, const struct arch *arch,
                                  struct binary *binary, uint64_t address, bool is_call);
/** The complete row of a site, or NULL. */
const struct cfi_row *sites_row(struct sites *sites, const struct arch *arch, uint32_t id);
/** False for a site that is taken for a call where there is none. It reads the code. */
bool sites_could_be_caller(struct sites *sites, const struct arch *arch, uint32_t id);
/** Where the stretch of code without tables around @p address begins. */
uint64_t sites_gap_start(struct sites *sites, struct binary *binary, uint64_t address);

static inline uint32_t site_binary_and_kind(const struct binary *binary, bool is_call)
{
    return binary->id << 1 | is_call;
}

static inline size_t site_hash(uint64_t address, uint32_t binary_and_kind)
{
    return ((address + ((uint64_t)binary_and_kind << 40)) * 0x9e3779b97f4a7c15U) >> 36;
}

/** The slot is valid until the next call. */
static inline const struct site_slot *sites_find(struct sites *sites, const struct arch *arch,
                                                 struct binary *binary, uint64_t address,
                                                 bool is_call)
{
    uint32_t binary_and_kind = site_binary_and_kind(binary, is_call);
    for (size_t at = site_hash(address, binary_and_kind); LIKELY(sites->slots); at++) {
        const struct site_slot *slot = &sites->slots[at & sites->slot_mask];
        if (LIKELY(slot->address == address && slot->binary_and_kind == binary_and_kind))
            return slot;
        if (!slot->binary_and_kind)
            break;
    }
    return sites_add(sites, arch, binary, address, is_call);
}
