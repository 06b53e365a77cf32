#include "unwind/cached_rules.h"

#include "base/hash.h"

/* An entry is a hash table, two thirds full. It is checked whole at each run, so it is bounded. */
enum { MAX_RULES = 1 << 16, MIN_GROWTH_PERCENT = 5 };

struct rule_table {
    const struct cached_rule *slots;
    size_t count;
};

static struct rule_table table_of(const struct cached_rules *rules)
{
    return (struct rule_table){.slots = (const void *)rules->entry.bytes.bytes,
                               .count = rules->entry.bytes.size / sizeof(struct cached_rule)};
}

static uint64_t key_of(uint64_t address, bool is_call)
{
    return address << 2 | is_call << 1 | 1;
}

/* The slot that has @p key, or is free for it; NULL only in a table without a free one. */
static const struct cached_rule *probe(struct rule_table table, uint64_t key)
{
    size_t at = (hash_mix(key) >> 32) * table.count >> 32;
    for (size_t left = table.count; left; left--, at = at + 1 < table.count ? at + 1 : 0)
        if (!table.slots[at].key || table.slots[at].key == key)
            return &table.slots[at];
    return NULL;
}

void cached_rules_init(struct cached_rules *rules, const struct image *image)
{
    *rules = (struct cached_rules){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (!image->fingerprint || !image->build_id.size)
        return;
    rules->key = (struct cache_key){
        .kind = "rules", .build_id = image->build_id, .fingerprint = image->fingerprint};
    cache_get(&rules->key, &rules->entry);
}

bool cached_rules_find(const struct cached_rules *rules, uint64_t address, bool is_call,
                       struct cached_rule *out)
{
    const struct cached_rule *slot = probe(table_of(rules), key_of(address, is_call));
    if (!slot)
        return false;
    *out = *slot;
    return out->key == key_of(address, is_call) && cache_entry_is_intact(&rules->entry);
}

void cached_rules_add(struct cached_rules *rules, uint64_t address, bool is_call,
                      struct cached_rule rule)
{
    rule.key = key_of(address, is_call);
    pthread_mutex_lock(&rules->lock);
    if (rules->key.kind && rules->added.count < MAX_RULES)
        vector_push(&rules->added, rule);
    pthread_mutex_unlock(&rules->lock);
}

static void insert_all(struct rule_table table, const struct cached_rule *rules, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct cached_rule *slot = rules[i].key ? (void *)probe(table, rules[i].key) : NULL;
        if (slot)
            *slot = rules[i];
    }
}

void cached_rules_save(struct cached_rules *rules)
{
    struct rule_table old = table_of(rules);
    size_t old_rules = old.count * 2 / 3, count = (old_rules + rules->added.count) * 3 / 2 + 1;
    if (rules->added.count * 100 <= old_rules * MIN_GROWTH_PERCENT || old_rules >= MAX_RULES ||
        !cache_accepts(&rules->key, count * sizeof *old.slots))
        return;
    OWNED_MEMORY struct cached_rule *slots = memory_new(count, sizeof *slots);
    struct rule_table grown = {.slots = slots, .count = count};
    insert_all(grown, old.slots, old.count);
    insert_all(grown, rules->added.items, rules->added.count);
    if (cache_entry_is_intact(&rules->entry))
        cache_put(&rules->key, (struct span){(const void *)slots, count * sizeof *slots});
}

void cached_rules_deinit(struct cached_rules *rules)
{
    cache_entry_deinit(&rules->entry);
    vector_free(&rules->added);
}
