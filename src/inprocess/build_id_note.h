/* Finds the build id among ELF notes in memory. Async-signal-safe. */
#pragma once

#include <link.h>
#include <stdint.h>
#include <string.h>

/** Copy it to @p out, cut to @p max_size, and give its size; 0 if there is none. */
static inline size_t build_id_from_notes(const uint8_t *notes, size_t size, uint8_t *out,
                                         size_t max_size)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        uint64_t content = at + sizeof *note + (((uint64_t)note->n_namesz + 3) & ~UINT64_C(3));
        if (content + note->n_descsz > size)
            break;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4)) {
            size_t kept = note->n_descsz < max_size ? note->n_descsz : max_size;
            memcpy(out, notes + content, kept);
            return kept;
        }
        at = content + ((note->n_descsz + 3) & ~3U);
    }
    return 0;
}
