#include "inprocess/reach_modules.h"

#include "inprocess/build_id_note.h"
#include "inprocess/reach_bitmap.h"
#include "inprocess/reach_format.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { BLOCK_MODULES = 32, JOURNAL_SIZE = 512 };

struct module_identity {
    uint8_t build_id[REACH_ID_MAX];
    size_t build_id_size;
    uint64_t code_hash;
    uintptr_t code_address; /* an ELF address */
    size_t code_size;
};

struct loaded_module {
    struct module_identity identity;
    struct bitmap bitmap;
    char *path;
    uintptr_t load_bias;
    bool is_listed; /* by the loader, in the latest refresh */
};

/* The handler searches these, so they lie close together and are never freed or moved. */
struct module_slot {
    atomic_uintptr_t start; /* 0 while it is not loaded; the other fields are set before it */
    size_t size;
    struct loaded_module *module;
};

struct slot_block {
    struct module_slot slots[BLOCK_MODULES];
    _Atomic(struct slot_block *) next;
};

/* The latest addresses that handlers have noted. */
struct journal {
    atomic_uint added;
    unsigned taken;
    atomic_uintptr_t addresses[JOURNAL_SIZE];
};

struct refresh {
    unsigned long long loads, unloads; /* the loader's own counts, where it keeps them */
    unsigned found;
    bool has_begun, is_current;
};

static struct slot_block first_block;
static size_t module_count;
static struct refresh last_refresh;
static struct journal strays;    /* in no known module */
static struct journal newcomers; /* whose bit was clear */
static atomic_size_t samples, unplaced;
static atomic_bool is_loader_usable = true;

#define for_each_slot(slot)                                                                        \
    for (struct slot_block *block_ = &first_block; block_; block_ = atomic_load(&block_->next))    \
        for (struct module_slot *slot = block_->slots; slot < block_->slots + BLOCK_MODULES; slot++)

static void journal_add(struct journal *journal, uintptr_t address)
{
    atomic_store(&journal->addresses[atomic_fetch_add(&journal->added, 1) % JOURNAL_SIZE], address);
}

static size_t journal_take(struct journal *journal, uintptr_t out[JOURNAL_SIZE])
{
    unsigned added = atomic_load(&journal->added);
    size_t count = 0;
    for (size_t i = 0; added != journal->taken && i < JOURNAL_SIZE; i++)
        if (atomic_load_explicit(&journal->addresses[i], memory_order_relaxed))
            out[count++] = atomic_exchange(&journal->addresses[i], 0);
    journal->taken = added;
    return count;
}

static struct loaded_module *module_at(uintptr_t pc, size_t *offset)
{
    for_each_slot(slot)
    {
        uintptr_t start = atomic_load_explicit(&slot->start, memory_order_acquire);
        if (start && pc - start < slot->size) {
            *offset = pc - start;
            return slot->module;
        }
    }
    return NULL;
}

bool sonde_modules_set_reached(uintptr_t pc)
{
    atomic_fetch_add_explicit(&samples, 1, memory_order_relaxed);
    size_t offset;
    struct loaded_module *module = module_at(pc, &offset);
    if (!module) {
        atomic_fetch_add(&unplaced, 1);
        journal_add(&strays, pc);
    } else if (sonde_bitmap_set(&module->bitmap, offset)) {
        journal_add(&newcomers, pc);
    }
    return module != NULL;
}

static bool is_code(const ElfW(Phdr) * header)
{
    return header->p_type == PT_LOAD && (header->p_flags & PF_X);
}

static uint64_t hash_code(const struct dl_phdr_info *info)
{
    uint64_t hash = REACH_HASH_SEED;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (is_code(at) && (at->p_flags & PF_R))
            hash = reach_hash_segment(hash, (const uint8_t *)(info->dlpi_addr + at->p_vaddr),
                                      at->p_filesz, at->p_offset);
    return hash;
}

/* All but the code's hash, which takes time. */
static struct module_identity identify(const struct dl_phdr_info *info)
{
    struct module_identity identity = {0};
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        if (at->p_type == PT_NOTE && !identity.build_id_size)
            identity.build_id_size =
                build_id_from_notes((const uint8_t *)(info->dlpi_addr + at->p_vaddr), at->p_memsz,
                                    identity.build_id, REACH_ID_MAX);
        if (!is_code(at))
            continue;
        if (!identity.code_size)
            identity.code_address = at->p_vaddr;
        identity.code_size = at->p_vaddr + at->p_memsz - identity.code_address;
    }
    return identity;
}

static bool looks_alike(const struct module_identity *a, const struct module_identity *b)
{
    return a->code_address == b->code_address && a->code_size == b->code_size &&
           a->build_id_size == b->build_id_size && !memcmp(a->build_id, b->build_id, REACH_ID_MAX);
}

static char *path_of(const struct dl_phdr_info *info)
{
    if ((uintptr_t)info->dlpi_phdr - getauxval(AT_SYSINFO_EHDR) < getauxval(AT_PAGESZ))
        return strdup("[vdso]");
    const char *name = info->dlpi_name && *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
    char *path = realpath(name, NULL);
    return path ? path : strdup(name);
}

static struct module_slot *next_free_slot(void)
{
    struct slot_block *block = &first_block;
    for (size_t skipped = BLOCK_MODULES; block && skipped <= module_count;
         skipped += BLOCK_MODULES) {
        if (!atomic_load(&block->next))
            atomic_store(&block->next, calloc(1, sizeof *block));
        block = atomic_load(&block->next);
    }
    return block ? &block->slots[module_count % BLOCK_MODULES] : NULL;
}

static struct module_slot *add_module(const struct dl_phdr_info *info,
                                      const struct module_identity *identity)
{
    struct module_slot *slot = next_free_slot();
    struct loaded_module *module = calloc(1, sizeof *module);
    char *path = path_of(info);
    if (!slot || !module || !path || !sonde_bitmap_init(&module->bitmap, identity->code_size)) {
        free(module);
        free(path);
        return NULL;
    }
    module->identity = *identity;
    module->path = path;
    slot->size = identity->code_size;
    slot->module = module;
    module_count++;
    return slot;
}

/* The slot that has this module at @p start, where 0 finds one that was unloaded. */
static struct module_slot *find_slot(const struct module_identity *identity, uintptr_t start,
                                     bool by_hash)
{
    for_each_slot(slot)
    {
        if (slot->module && atomic_load(&slot->start) == start &&
            looks_alike(&slot->module->identity, identity) &&
            (!by_hash || slot->module->identity.code_hash == identity->code_hash))
            return slot;
    }
    return NULL;
}

static void list_module(struct refresh *refresh, const struct dl_phdr_info *info)
{
    struct module_identity identity = identify(info);
    uintptr_t start = info->dlpi_addr + identity.code_address;
    if (!identity.code_size)
        return;
    /* Only after an unload can other code have come to the same address. */
    bool may_be_replaced = refresh->unloads != last_refresh.unloads;
    struct module_slot *slot = may_be_replaced ? NULL : find_slot(&identity, start, false);
    if (!slot) {
        identity.code_hash = identity.build_id_size ? 0 : hash_code(info);
        slot = find_slot(&identity, start, true);
    }
    if (!slot) {
        slot = find_slot(&identity, 0, true);
        slot = slot ? slot : add_module(info, &identity);
        refresh->found++;
    }
    if (slot) {
        slot->module->is_listed = true;
        slot->module->load_bias = info->dlpi_addr;
        atomic_store(&slot->start, start);
    }
}

static int visit_module(struct dl_phdr_info *info, size_t size, void *context)
{
    struct refresh *refresh = context;
    if (!refresh->has_begun) {
        refresh->has_begun = true;
        /* bionic has the counts from Android 11 on. */
        if (size >= offsetof(struct dl_phdr_info, dlpi_subs) + sizeof info->dlpi_subs) {
            refresh->loads = info->dlpi_adds;
            refresh->unloads = info->dlpi_subs;
            refresh->is_current = last_refresh.has_begun && refresh->loads == last_refresh.loads &&
                                  refresh->unloads == last_refresh.unloads;
        }
        if (refresh->is_current)
            return 1;
        for_each_slot(slot) if (slot->module) slot->module->is_listed = false;
    }
    list_module(refresh, info);
    return 0;
}

/* Where another module may have taken an unloaded one's addresses, its newest bits are suspect. */
static void retire_unlisted(bool anything_loaded)
{
    static uintptr_t recent[JOURNAL_SIZE];
    size_t count = journal_take(&newcomers, recent);
    for_each_slot(slot)
    {
        if (!slot->module || slot->module->is_listed)
            continue;
        uintptr_t start = atomic_exchange(&slot->start, 0);
        for (size_t i = 0; start && anything_loaded && i < count; i++) {
            if (recent[i] - start < slot->size) {
                sonde_bitmap_unset(&slot->module->bitmap, recent[i] - start);
                atomic_fetch_add(&unplaced, 1);
            }
        }
    }
}

bool sonde_modules_refresh(void)
{
    static uintptr_t waiting[JOURNAL_SIZE];
    if (!atomic_load(&is_loader_usable))
        return false;
    size_t count = journal_take(&strays, waiting);
    struct refresh refresh = {0};
    dl_iterate_phdr(visit_module, &refresh);
    unsigned long long loads = refresh.loads - last_refresh.loads;
    retire_unlisted(loads || refresh.found);
    /* A module that came and went unseen may be the one that these samples fell in. */
    bool missed_a_module = loads > refresh.found && refresh.unloads != last_refresh.unloads;
    for (size_t i = 0, offset; !missed_a_module && i < count; i++) {
        struct loaded_module *module = module_at(waiting[i], &offset);
        if (module) {
            sonde_bitmap_set(&module->bitmap, offset);
            atomic_fetch_sub(&unplaced, 1);
        }
    }
    last_refresh = refresh;
    return refresh.found;
}

size_t sonde_modules_samples(void)
{
    return atomic_load(&samples);
}

static struct sonde_reach_module *copy_module(const struct loaded_module *module)
{
    const struct module_identity *identity = &module->identity;
    size_t room = sonde_bitmap_list(&module->bitmap, 0, NULL, 0), count;
    for (;; room = count * 2) {
        struct {
            struct sonde_reach_module module;
            uint64_t addresses[];
        } *copy = malloc(sizeof *copy + room * sizeof(uint64_t));
        if (!copy)
            return NULL;
        count = sonde_bitmap_list(&module->bitmap, identity->code_address, copy->addresses, room);
        copy->module = (struct sonde_reach_module){.path = module->path,
                                                   .build_id = identity->build_id,
                                                   .build_id_size = identity->build_id_size,
                                                   .code_hash = identity->code_hash,
                                                   .load_bias = module->load_bias,
                                                   .addresses = copy->addresses,
                                                   .address_count = count};
        if (count <= room)
            return &copy->module;
        free(copy); /* A handler set a bit in between. */
    }
}

struct sonde_reach_snapshot *sonde_modules_snapshot(void)
{
    struct {
        struct sonde_reach_snapshot snapshot;
        const struct sonde_reach_module *modules[];
    } *copy = calloc(1, sizeof *copy + module_count * sizeof(void *));
    if (!copy)
        return NULL;
    struct sonde_reach_snapshot *snapshot = &copy->snapshot;
    snapshot->modules = copy->modules;
    for_each_slot(slot)
    {
        if (!slot->module)
            continue;
        const struct sonde_reach_module *module = copy_module(slot->module);
        if (!module) {
            sonde_reach_snapshot_free(snapshot);
            return NULL;
        }
        copy->modules[snapshot->module_count++] = module;
    }
    snapshot->unplaced = atomic_load(&unplaced);
    snapshot->samples = atomic_load(&samples);
    return snapshot;
}

void sonde_reach_snapshot_free(struct sonde_reach_snapshot *snapshot)
{
    for (size_t i = 0; snapshot && i < snapshot->module_count; i++)
        free((void *)snapshot->modules[i]);
    free(snapshot);
}

static int visit_none(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info;
    (void)size;
    (void)context;
    return 1;
}

void sonde_modules_await_loader(void)
{
    if (!atomic_load(&is_loader_usable))
        dl_iterate_phdr(visit_none, NULL);
    atomic_store(&is_loader_usable, true);
}

bool sonde_modules_loader_is_usable(void)
{
    return atomic_load(&is_loader_usable);
}

void sonde_modules_after_fork(void)
{
    atomic_store(&is_loader_usable, false);
    if (!atomic_exchange(&samples, 0))
        return;
    atomic_store(&unplaced, 0);
    memset(&strays, 0, sizeof strays);
    memset(&newcomers, 0, sizeof newcomers);
    for_each_slot(slot) if (slot->module) sonde_bitmap_clear(&slot->module->bitmap);
}
