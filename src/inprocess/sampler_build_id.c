#include "inprocess/sampler_build_id.h"

#include "inprocess/build_id_note.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CACHE_SIZE = 509, MAX_SEGMENTS = 32, MAX_NOTES_BYTES = 1024 };

/* Every list of mappings has all the libraries again. */
static struct sampler_mapping cache[CACHE_SIZE];

/* Through the kernel, as another thread may unload the library, or its file be cut short. */
static bool read_memory(int fd, uint64_t address, void *out, size_t size)
{
    return lseek(fd, address, SEEK_SET) != -1 && syscall(SYS_read, fd, out, size) == (long)size;
}

static void read_build_id(struct sampler_mapping *mapping, int fd, uint64_t base)
{
    /* Not on the stack, which is the program's and may be nearly full. */
    static ElfW(Ehdr) header;
    static ElfW(Phdr) segments[MAX_SEGMENTS];
    static _Alignas(ElfW(Nhdr)) uint8_t notes[MAX_NOTES_BYTES];
    if (!read_memory(fd, base, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof *segments)
        return;
    size_t count = header.e_phnum < MAX_SEGMENTS ? header.e_phnum : MAX_SEGMENTS, first = 0;
    if (!read_memory(fd, base + header.e_phoff, segments, count * sizeof *segments))
        return;
    while (first < count && segments[first].p_type != PT_LOAD)
        first++;
    if (first == count)
        return;
    uint64_t bias = base - (segments[first].p_vaddr - segments[first].p_offset);
    for (size_t i = 0; i < count && !mapping->build_id_size; i++) {
        size_t size = segments[i].p_filesz < sizeof notes ? segments[i].p_filesz : sizeof notes;
        if (segments[i].p_type == PT_NOTE &&
            read_memory(fd, bias + segments[i].p_vaddr, notes, size))
            mapping->build_id_size =
                build_id_from_notes(notes, size, mapping->build_id, sizeof mapping->build_id);
    }
}

void sampler_find_build_id(struct sampler_mapping *mapping, uint64_t base)
{
    struct sampler_mapping *known = &cache[(size_t)(mapping->start >> 12) % CACHE_SIZE];
    if (memcmp(known, mapping, offsetof(struct sampler_mapping, build_id_size)) == 0) {
        *mapping = *known;
        return;
    }
    /* NOLINTNEXTLINE(misc-redundant-expression): O_LARGEFILE is 0 on 64-bit CPUs. */
    int flags = O_RDONLY | O_CLOEXEC | O_LARGEFILE;
    int fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", flags);
    if (fd < 0)
        return;
    read_build_id(mapping, fd, base);
    syscall(SYS_close, fd);
    *known = *mapping;
}
