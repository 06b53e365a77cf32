/*
 * The short rules of one binary that earlier runs decoded. Decoding all of them ahead would cost
 * more than any one run needs, so the cache's entry grows with use.
 */
#pragma once

#include "cache/cache.h"
#include "elf/image.h"
#include "unwind/short_rule.h"

#include <pthread.h>

struct cached_rule {
    uint64_t key;      /* 0 in a free slot */
    uint64_t function; /* where it starts */
    struct short_rule rule;
};

/** Any thread may find and add. */
struct cached_rules {
    struct cache_key key;
    struct cache_entry entry;
    pthread_mutex_t lock;
    VECTOR(struct cached_rule) added;
};

void cached_rules_init(struct cached_rules *rules, const struct image *image);
bool cached_rules_find(const struct cached_rules *rules, uint64_t address, bool is_call,
                       struct cached_rule *out);
void cached_rules_add(struct cached_rules *rules, uint64_t address, bool is_call,
                      struct cached_rule rule);
/** Write the entry again, if enough was added to be worth it. */
void cached_rules_save(struct cached_rules *rules);
void cached_rules_deinit(struct cached_rules *rules);
