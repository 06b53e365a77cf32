#include "runtime/art_entries.h"

#include "base/clock.h"

enum {
    MAX_ENTRIES = 1 << 16,
    MAX_FILE_BYTES = 4 << 20,
    MAX_COPIED_BYTES = 128 << 20,
    MAX_READINGS = 6,

};

/* Samples come nearly in the order of their times. */
#define KEEP_GONE_NS NS_PER_SECOND

struct descriptor {
    uint64_t head;
    uint32_t seqlock; /* counts up before and after each entry is added or removed */
    bool has_entry_seqlocks;
};

struct link {
    uint64_t address, timestamp, file, file_size;
    bool is_zygotes;
};

/* One walk along the list. */
struct reading {
    VECTOR(struct link) links;
    size_t fresh;
    bool is_whole; /* otherwise it has the new entries, and all the old ones are still there */
    bool has_zygote;
};

/* Android 9 and 10 have "Android1". From 11 on, each entry has a seqlock too. */
static bool read_descriptor(const struct art_entries *entries, struct descriptor *out)
{
    size_t word = entries->arch->word_size, size = 2 * word + 40;
    uint8_t bytes[56];
    process_memory_refresh(entries->memory);
    if (!process_memory_read(entries->memory, entries->descriptor, bytes, size))
        return false;
    struct cursor fields = cursor_over((struct span){bytes, size});
    uint32_t version = cursor_u32(&fields);
    cursor_take(&fields, 4 + word); /* The last action, and its entry. */
    out->head = art_untagged(cursor_uint(&fields, word));
    struct span magic = cursor_take(&fields, 8);
    uint32_t flags = cursor_u32(&fields), own_size = cursor_u32(&fields);
    cursor_u32(&fields); /* The size of an entry. */
    out->seqlock = cursor_u32(&fields);
    out->has_entry_seqlocks = span_starts_with(magic, "Android2", 8);
    return version == 1 && !flags && own_size >= size &&
           (out->has_entry_seqlocks || span_starts_with(magic, "Android1", 8));
}

bool art_entries_are_known(const struct art_entries *entries)
{
    struct descriptor descriptor;
    return read_descriptor(entries, &descriptor);
}

/* False if it has been removed. */
static bool read_link(const struct art_entries *entries, const struct descriptor *descriptor,
                      struct link *link, uint64_t *next)
{
    /* Of the 32-bit CPUs, only ARM aligns 64-bit numbers. */
    size_t word = entries->arch->word_size, padding = entries->arch->machine == EM_ARM ? 4 : 0;
    size_t size = 3 * word + padding + 16 + (descriptor->has_entry_seqlocks ? 4 : 0);
    uint8_t bytes[44];
    if (!process_memory_read(entries->memory, link->address, bytes, size))
        return false;
    struct cursor fields = cursor_over((struct span){bytes, size});
    *next = art_untagged(cursor_uint(&fields, word));
    cursor_take(&fields, word);
    link->file = art_untagged(cursor_uint(&fields, word));
    cursor_take(&fields, padding);
    link->file_size = cursor_u64(&fields);
    link->timestamp = cursor_u64(&fields);
    return !descriptor->has_entry_seqlocks || cursor_u32(&fields) % 2 == 0;
}

static struct art_entry *find_listed(const struct art_entries *entries, const struct link *link)
{
    struct art_entry *entry = map_get_pointer(&entries->listed_by_address, link->address);
    return entry && entry->timestamp == link->timestamp ? entry : NULL;
}

/* New entries are at the head. The zygote's are at the end, after two that have no file. */
static bool walk_list(const struct art_entries *entries, const struct descriptor *descriptor,
                      struct reading *reading)
{
    uint32_t actions = (descriptor->seqlock - entries->seqlock) / 2;
    struct link link = {.address = descriptor->head};
    for (size_t steps = 0; link.address; steps++) {
        uint64_t next;
        if (steps == MAX_ENTRIES || !read_link(entries, descriptor, &link, &next))
            return false;
        bool is_known = find_listed(entries, &link);
        if (is_known && !reading->is_whole && reading->fresh == actions)
            return true;
        reading->is_whole |= is_known || !link.file;
        reading->has_zygote = link.is_zygotes |= !link.file;
        reading->fresh += !is_known && !link.is_zygotes;
        if (link.file)
            vector_push(&reading->links, link);
        link.address = next;
    }
    return reading->is_whole = true;
}

static void free_entry(struct art_entries *entries, struct art_entry *entry)
{
    if (entry->content)
        entries->destroy_content(entry->content);
    entries->copied_bytes -= entry->copy.count;
    entries->generation++;
    buffer_deinit(&entry->copy);
    free(entry);
}

static struct art_entry *create_entry(const struct art_entries *entries, const struct link *link,
                                      uint64_t now_ns)
{
    struct art_entry *entry = NEW(struct art_entry);
    /* Any other time is by another clock, as in a time namespace, or lost a race with ours. */
    bool is_credible = link->timestamp >= entries->checked_ns && link->timestamp <= now_ns;
    *entry = (struct art_entry){.address = link->address,
                                .timestamp = link->timestamp,
                                .file = link->file,
                                .file_size = link->file_size,
                                .is_zygotes = link->is_zygotes,
                                .absent_ns = entries->checked_ns,
                                .from_ns = is_credible ? link->timestamp : now_ns,
                                .until_ns = ART_STILL_LISTED};
    return entry;
}

/* Those that the reading did not meet. Returns how many actions of ART's that explains. */
static uint32_t retire_the_rest(struct art_entries *entries, uint64_t now_ns)
{
    uint32_t actions = 0;
    vector_each (old, &entries->listed) {
        struct art_entry *entry = *old;
        if (entry->sought_ns == now_ns)
            continue;
        map_set(&entries->listed_by_address, entry->address, 0);
        entry->until_ns = entries->checked_ns;
        entry->sought_ns = now_ns;
        vector_push(&entries->gone, entry);
        entries->generation++;
        actions += !entry->is_zygotes;
    }
    return actions;
}

static void take_reading(struct art_entries *entries, const struct reading *reading,
                         uint32_t seqlock)
{
    uint64_t now_ns = monotonic_ns();
    art_entry_list listed = {0};
    vector_each (link, &reading->links) {
        struct art_entry *entry = find_listed(entries, link);
        entries->generation += !entry;
        entry = entry ?: create_entry(entries, link, now_ns);
        if (entry->sought_ns != now_ns)
            vector_push(&listed, entry);
        entry->sought_ns = now_ns;
    }
    uint32_t unexplained = (seqlock - entries->seqlock) / 2 - reading->fresh -
                           (reading->is_whole ? retire_the_rest(entries, now_ns) : 0);
    vector_each (entry, &listed) {
        map_set_pointer(&entries->listed_by_address, (*entry)->address, *entry);
        if ((*entry)->absent_ns == entries->checked_ns)
            (*entry)->unseen = unexplained / 2;
    }
    if (reading->is_whole)
        entries->has_zygote = reading->has_zygote;
    else
        vector_each (entry, &entries->listed)
            vector_push(&listed, *entry);
    vector_free(&entries->listed);
    entries->listed = listed;
    entries->seqlock = seqlock;
}

enum outcome { LIST_SAME, LIST_READ, LIST_CHANGING, LIST_UNREADABLE };

static enum outcome read_list(struct art_entries *entries, bool is_whole)
{
    uint64_t start_ns = monotonic_ns();
    struct descriptor before, after;
    if (!read_descriptor(entries, &before))
        return LIST_UNREADABLE;
    /* Code runs only once its entry is in, and is freed only once that is out. */
    if (!is_whole && before.seqlock - entries->seqlock <= 1) {
        entries->checked_ns = start_ns;
        return LIST_SAME;
    }
    struct reading reading = {.is_whole = is_whole || entries->listed.count >= MAX_ENTRIES};
    bool is_sound = before.seqlock % 2 == 0 && walk_list(entries, &before, &reading) &&
                    read_descriptor(entries, &after) && after.seqlock == before.seqlock;
    if (is_sound) {
        take_reading(entries, &reading, before.seqlock);
        entries->checked_ns = start_ns;
        entries->walked_ns = reading.is_whole ? start_ns : entries->walked_ns;
    }
    vector_free(&reading.links);
    return is_sound ? LIST_READ : LIST_CHANGING;
}

static void copy_file(struct art_entries *entries, struct art_entry *entry)
{
    entry->is_copy_tried = true;
    if (entry->file_size > MIN(MAX_FILE_BYTES, MAX_COPIED_BYTES - entries->copied_bytes))
        return;
    vector_reserve(&entry->copy, entry->file_size);
    if (process_memory_read_once(entries->memory, entry->file, entry->copy.items, entry->file_size))
        entries->copied_bytes += entry->copy.count = entry->file_size;
    else
        buffer_deinit(&entry->copy);
}

/*
 * After a reading of the list: a copy from before it is sound, as its entry is still there. Returns
 * whether there are new ones, and sets @p needs_whole if only a whole walk can vouch for them.
 */
static bool copy_files(struct art_entries *entries, bool *needs_whole)
{
    bool was_whole = *needs_whole, has_new = false;
    *needs_whole = false;
    vector_each (listed, &entries->listed) {
        struct art_entry *entry = *listed;
        if (entry->is_copy_sound || (entry->is_copy_tried && !entry->copy.count))
            continue;
        if (entry->is_copy_tried)
            entry->is_copy_sound = was_whole || !entry->is_zygotes;
        else
            copy_file(entries, entry);
        has_new |= !entry->is_copy_sound;
        *needs_whole |= !entry->is_copy_sound && entry->is_zygotes;
    }
    entries->has_unsound_copies = has_new;
    return has_new;
}

static void update(struct art_entries *entries, bool is_whole)
{
    for (int i = 0; i < MAX_READINGS; i++) {
        enum outcome outcome = read_list(entries, is_whole || !entries->checked_ns);
        if (outcome == LIST_UNREADABLE || (outcome == LIST_SAME && !entries->has_unsound_copies))
            return;
        if (outcome != LIST_CHANGING && !(entries->wants_copies && copy_files(entries, &is_whole)))
            return;
    }
}

static void forget_gone(struct art_entries *entries, uint64_t time_ns)
{
    size_t kept = 0;
    vector_each (entry, &entries->gone) {
        bool is_too_many = entries->gone.items + entries->gone.count - entry > MAX_ENTRIES;
        if (is_too_many || (*entry)->sought_ns + KEEP_GONE_NS < time_ns) {
            entries->forgotten_ns = (*entry)->until_ns;
            free_entry(entries, *entry);
        } else {
            entries->gone.items[kept++] = *entry;
        }
    }
    entries->gone.count = kept;
}

void art_entries_follow(struct art_entries *entries, uint64_t time_ns)
{
    if (LIKELY(time_ns <= entries->tried_ns))
        return;
    entries->tried_ns = monotonic_ns();
    forget_gone(entries, time_ns);
    update(entries, false);
}

void art_entries_follow_zygote(struct art_entries *entries, uint64_t time_ns)
{
    if (!entries->has_zygote || time_ns <= entries->walked_ns)
        return;
    entries->walked_ns = monotonic_ns();
    update(entries, true);
}

bool art_entries_confirm(struct art_entries *entries, const struct art_entry *entry)
{
    uint64_t read_ns = monotonic_ns();
    update(entries, false);
    return entry->until_ns == ART_STILL_LISTED && entries->checked_ns >= read_ns;
}

void art_entries_deinit(struct art_entries *entries)
{
    vector_each (entry, &entries->listed)
        free_entry(entries, *entry);
    vector_each (entry, &entries->gone)
        free_entry(entries, *entry);
    vector_free(&entries->listed);
    vector_free(&entries->gone);
    map_deinit(&entries->listed_by_address);
}
