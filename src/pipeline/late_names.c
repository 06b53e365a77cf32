#include "pipeline/late_names.h"

#include "base/clock.h"
#include "profile/format.h"

#include <inttypes.h>

enum { MAX_WAITING = 1 << 18 };

const struct waiting_name *late_names_wait(struct late_names *late, struct jit_process *process,
                                           int32_t pid, uint64_t address, uint64_t monotonic_ns,
                                           const struct jit_symbol *symbol)
{
    const char *name = symbol ? symbol->name : NULL;
    uint64_t stretch = jit_process_undescribed_since(process, monotonic_ns);
    if (symbol && !stretch)
        return NULL;
    uint64_t site = hash_mix(hash_mix(hash_mix(pid) + address) + stretch);
    uint64_t number = map_get(&late->by_site, site);
    if (!number && late->waiting.count == MAX_WAITING)
        return NULL;
    if (!number) {
        /* Recordings may be joined, so their keys start far apart. */
        late->last_key = late->last_key ? late->last_key + 1 : clock_ns(CLOCK_REALTIME);
        OWNED_MEMORY char *text =
            string_format(LATE_NAME_PREFIX "%016" PRIx64 "%s", late->last_key, name ? name : "");
        vector_push(&late->waiting, (struct waiting_name){
                                        .site = site,
                                        .key = late->last_key,
                                        .address = address,
                                        .first_ns = monotonic_ns,
                                        .pid = pid,
                                        .placeholder = strings_intern(&late->placeholders, text)});
        map_set(&late->by_site, site, number = late->waiting.count);
    }
    struct waiting_name *waiting = &late->waiting.items[number - 1];
    waiting->last_ns = monotonic_ns;
    return waiting;
}

const char *late_names_name(const struct late_names *late, const struct waiting_name *waiting)
{
    return strings_get(&late->placeholders, waiting->placeholder);
}

char *late_names_position(const struct waiting_name *waiting)
{
    return string_format(LATE_NAME_PREFIX "%016" PRIx64, waiting->key | LATE_KEY_POSITION);
}

static void put_pair(struct buffer *out, uint64_t key, const char *text)
{
    if (!text)
        return;
    buffer_put_uleb(out, key);
    buffer_put(out, text, strlen(text) + 1);
}

static void put_outcome(struct buffer *out, const struct waiting_name *waiting,
                        const struct jit_process *process, const struct jit_final_name *final,
                        struct late_maps *maps)
{
    put_pair(out, waiting->key, final->name);
    OWNED_MEMORY char *position =
        final->symbol ? jit_process_position(process, final->symbol, waiting->address) : NULL;
    put_pair(out, waiting->key | LATE_KEY_POSITION, position);
    struct late_map_hint hint;
    if (final->name || !jit_process_late_map_hint(process, waiting->address, &hint))
        return;
    OWNED_MEMORY char *text = late_maps_format_hint(maps, &hint);
    put_pair(out, waiting->key | LATE_KEY_HINT, text);
}

void late_names_resolve(struct late_names *late, struct jit *jit, struct profile *profile,
                        bool is_last_chance, struct buffer *out)
{
    struct late_names rest = {.last_key = late->last_key};
    SCOPED(late_maps) struct late_maps maps = {0};
    uint64_t now_ns = monotonic_ns();
    vector_each (waiting, &late->waiting) {
        const struct jit_process *process =
            jit_revisit(jit, waiting->pid, waiting->first_ns, now_ns, profile);
        struct jit_final_name final = {0};
        if (process && !jit_process_final_name(process, waiting->address, waiting->first_ns,
                                               waiting->last_ns, is_last_chance, &final)) {
            waiting->placeholder = strings_intern(
                &rest.placeholders, strings_get(&late->placeholders, waiting->placeholder));
            vector_push(&rest.waiting, *waiting);
            map_set(&rest.by_site, waiting->site, rest.waiting.count);
        } else if (process) {
            put_outcome(out, waiting, process, &final, &maps);
        }
    }
    late_names_deinit(late);
    *late = rest;
}

void late_names_deinit(struct late_names *late)
{
    vector_free(&late->waiting);
    map_deinit(&late->by_site);
    strings_deinit(&late->placeholders);
}
