/*
 * The cache of unwind rules. A site is an address in a binary at which a frame stands; its rule is
 * decoded on first use, and serves every process that maps the binary. Sites are only ever added,
 * by any thread, and finding a known one takes no lock.
 */
#pragma once

#include "base/arena.h"
#include "unwind/arch.h"
#include "unwind/maps.h"
#include "unwind/short_rule.h"
#include "unwind/stop.h"

#include <pthread.h>
#include <stdatomic.h>

/** Dense, from 1. With several threads their order differs from run to run. */
typedef uint32_t site_id;

struct site_slot {
    uint64_t address;
    _Atomic uint32_t tag; /* see site_tag(); 0 in a free slot, and written last */
    site_id site;
    struct short_rule rule;
};
_Static_assert(sizeof(struct site_slot) == 24, "sets the cache misses of a warm frame");

struct site_table {
    size_t mask;
    struct site_table *outgrown; /* another thread may still be reading it */
    struct site_slot slots[];
};

struct site {
    struct binary *binary;
    uint64_t address;  /* the binary's own; within the call instruction if `is_call` */
    uint64_t function; /* where the unwind tables say that its function starts, or 0 */
    const struct cfi_row *_Atomic row; /* kept once the complete path has needed it */
    _Atomic uint32_t frame_size;       /* kept by sites_frame_size(), plus one */
    atomic_bool is_proved_call;
    atomic_uchar stack_switch; /* kept by other_stack_is_entered() */
    bool is_call;
    bool is_signal_return; /* the kernel or Go put its address on the stack, and no call did */
    bool has_row;
    uint8_t
        stop; /* without a row: why not. With one, STOP_STACK_SWITCH if it may lead off the stack */
};

/* Each block is twice as large as the one before, so that no site ever moves. */
enum { SITE_BLOCKS = 22, FIRST_SITE_BLOCK_BITS = 10 };

/** Zero is an empty cache. */
struct sites {
    struct site *blocks[SITE_BLOCKS];
    struct site_table *_Atomic table;

    pthread_mutex_t lock; /* for additions, and for what follows */
    size_t count;
    VECTOR(struct tables *) tables; /* by the binary's id */
    struct arena rows;
};

/** Forget everything, while no other thread uses it and before the binaries go. Site ids start
 * again. */
void sites_deinit(struct sites *sites);
size_t sites_count(struct sites *sites);
/** For sites_find() alone. */
const struct site_slot *sites_add(struct sites *sites, const struct arch *arch,
                                  struct binary *binary, uint64_t address, bool is_call);
/** The complete row of a site, or NULL. */
const struct cfi_row *sites_row(struct sites *sites, const struct arch *arch, site_id id);
/** False for a site that is taken for a call where there is none. It reads the code. */
bool sites_could_be_caller(struct sites *sites, const struct arch *arch, site_id id);
/** How far the CFA is above the stack pointer, by the instructions alone; or 0. */
uint32_t sites_frame_size(struct sites *sites, site_id id);
/** Where the stretch of code without tables around @p address begins. */
uint64_t sites_gap_start(struct sites *sites, struct binary *binary, uint64_t address);

static inline unsigned site_block(site_id id)
{
    return 31 - __builtin_clz((id >> FIRST_SITE_BLOCK_BITS) + 1);
}

static inline struct site *sites_get(const struct sites *sites, site_id id)
{
    unsigned block = site_block(id);
    return &sites->blocks[block][id - (((UINT32_C(1) << block) - 1) << FIRST_SITE_BLOCK_BITS)];
}

/** With the address, a site's key. A binary has no rules for a thread of another word size. */
static inline uint32_t site_tag(const struct arch *arch, const struct binary *binary, bool is_call)
{
    return binary->id << 2 | (arch && arch->word_size == 4) << 1 | is_call;
}

static inline size_t site_hash(uint64_t address, uint32_t tag)
{
    return ((address + ((uint64_t)tag << 40)) * 0x9e3779b97f4a7c15U) >> 36;
}

/** NULL if @p table, which may be, lacks the site. */
static inline const struct site_slot *site_table_find(const struct site_table *table,
                                                      uint64_t address, uint32_t tag)
{
    for (size_t at = site_hash(address, tag); LIKELY(table); at++) {
        const struct site_slot *slot = &table->slots[at & table->mask];
        uint32_t found = atomic_load_explicit(&slot->tag, memory_order_acquire);
        if (LIKELY(found == tag && slot->address == address))
            return slot;
        if (!found)
            break;
    }
    return NULL;
}

static inline const struct site_table *sites_table(struct sites *sites)
{
    return atomic_load_explicit(&sites->table, memory_order_acquire);
}

/** @p arch is NULL where there is no unwinder for the code, which then has no rule. */
static inline const struct site_slot *sites_find(struct sites *sites, const struct arch *arch,
                                                 struct binary *binary, uint64_t address,
                                                 bool is_call)
{
    const struct site_slot *slot =
        site_table_find(sites_table(sites), address, site_tag(arch, binary, is_call));
    return LIKELY(slot) ? slot : sites_add(sites, arch, binary, address, is_call);
}
