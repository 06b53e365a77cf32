/*
 * One of the two lists that ART keeps for debuggers, of its JIT's ELF files or of dex files, and
 * when each entry was in it. ART reuses the memory that an entry described once that has gone.
 */
#pragma once

#include "base/buffer.h"
#include "process/process_memory.h"
#include "unwind/arch.h"

#define ART_STILL_LISTED UINT64_MAX

struct art_entry {
    uint64_t address, timestamp; /* which tell it from all others */
    uint64_t file, file_size;
    bool is_zygotes; /* the zygote changes these without a sign, and never frees their code */

    /* It was in the list from `from_ns` to `until_ns`, and was not at `absent_ns`. */
    uint64_t absent_ns, from_ns, until_ns;
    uint64_t sought_ns; /* by the last reading that found it, or that first missed it */
    uint32_t unseen; /* how many others came and went between the two readings around `from_ns` */

    struct buffer copy; /* of its file, if the list wants those */
    bool is_copy_tried, is_copy_sound;
    void *content; /* its user's */
};

typedef VECTOR(struct art_entry *) art_entry_list;

/** Set the fields up to the gap, and leave the rest zero. */
struct art_entries {
    struct process_memory *memory;
    const struct arch *arch;
    uint64_t descriptor;
    bool wants_copies;
    void (*destroy_content)(void *content);

    art_entry_list listed; /* the newest first */
    art_entry_list gone;   /* lately */
    struct map listed_by_address;
    uint64_t checked_ns;          /* when `listed` was last found true */
    uint64_t tried_ns, walked_ns; /* the last tries: at all, and with the zygote's entries */
    uint64_t forgotten_ns;        /* entries that were listed until then may have been freed */
    uint32_t seqlock;
    uint32_t generation; /* changes when an entry comes, goes or is freed */
    size_t copied_bytes;
    bool has_zygote, has_unsound_copies;
};

/** Whether its descriptor has a layout that is known here. */
bool art_entries_are_known(const struct art_entries *entries);
/** Bring them up to a sample's time, if the process lets that be done. */
void art_entries_follow(struct art_entries *entries, uint64_t time_ns);
/** The same for the entries of the zygote. */
void art_entries_follow_zygote(struct art_entries *entries, uint64_t time_ns);
/** Whether all that has been read of the memory of @p entry so far was that entry's. */
bool art_entries_confirm(struct art_entries *entries, const struct art_entry *entry);
void art_entries_deinit(struct art_entries *entries);

/** Whether there is proof that @p entry was in the list at a sample's time. */
static inline bool art_entries_held(const struct art_entries *entries,
                                    const struct art_entry *entry, uint64_t time_ns)
{
    return entry->is_zygotes ||
           (entry->from_ns <= time_ns && time_ns <= MIN(entry->until_ns, entries->checked_ns));
}

/** Android tags the top byte of pointers to the heap, and /proc does not take those. */
static inline uint64_t art_untagged(uint64_t pointer)
{
    return pointer << 8 >> 8;
}
