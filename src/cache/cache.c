#include "cache/cache.h"

#include "base/clock.h"
#include "base/text.h"
#include "cache/cache_directory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <xxhash.h>

enum {
    DEFAULT_MAX_MB = 512,
    MIN_FREE_SPACE = 64 << 20, /* for the recording, which may be on the same disk */
    TOUCH_INTERVAL_S = 600,    /* so that most runs write nothing */
};

/* A file is the entry's bytes and then their checksum, which a shorter file has lost. */
typedef uint64_t trailer;

static struct build_id own_build_id;

static int read_own_build_id(struct dl_phdr_info *program, size_t size, void *context)
{
    (void)size, (void)context;
    for (size_t i = 0; i < program->dlpi_phnum && !own_build_id.size; i++) {
        const ElfW(Phdr) *header = &program->dlpi_phdr[i];
        const void *notes = (const void *)(program->dlpi_addr + header->p_vaddr);
        if (header->p_type == PT_NOTE)
            own_build_id = build_id_from_notes((struct span){notes, header->p_memsz});
    }
    return 1; /* The program comes first. */
}

static void find_own_build_id(void)
{
    dl_iterate_phdr(read_own_build_id, NULL);
}

/* Sonde's own build id stands for the version of the code, as nobody can forget to raise it. */
static char *entry_name(const struct cache_key *key)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_build_id);
    if (!key->build_id.size || (!key->is_verbatim && !own_build_id.size))
        return NULL;
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(&key->build_id, hex);
    uint64_t variant = XXH3_64bits_withSeed(
        own_build_id.bytes, key->is_verbatim ? 0 : own_build_id.size, key->fingerprint);
    return string_format("%s-%s-%016" PRIx64 CACHE_SUFFIX, key->kind, hex, variant);
}

/* It covers the name, so that one entry cannot pass for another. Its last byte is never 0. */
static uint64_t checksum_of(const char *name, struct span bytes)
{
    uint64_t seed = XXH3_64bits(name, strlen(name));
    return XXH3_64bits_withSeed(bytes.bytes, bytes.size, seed) | UINT64_C(1) << 63;
}

static uint64_t max_total_size(void)
{
    const char *text = getenv("SONDE_CACHE_MAX_MB");
    uint64_t megabytes;
    if (!text || !text_to_uint(text, &megabytes))
        megabytes = DEFAULT_MAX_MB;
    return MIN(megabytes, UINT32_MAX) << 20;
}

static bool has_room(int directory, uint64_t size)
{
    struct statvfs disk;
    struct rlimit limit; /* To write past it is fatal. */
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur &&
           fstatvfs(directory, &disk) == 0 &&
           (uint64_t)disk.f_bavail * disk.f_frsize >= size + MIN_FREE_SPACE;
}

static int open_for_writing(const struct cache_key *key, size_t size)
{
#ifdef SONDE_STATIC
    const bool is_agent = true; /* It leaves nothing on its target. */
#else
    const bool is_agent = false;
#endif
    if (is_agent || !key->build_id.size || size < CACHE_MIN_ENTRY_SIZE ||
        size > max_total_size() / 2)
        return -1;
    OWNED_FD int directory = cache_directory_open(true);
    bool is_usable = directory >= 0 && faccessat(directory, ".", W_OK, 0) == 0 &&
                     has_room(directory, size + sizeof(trailer));
    return is_usable ? fd_move(&directory) : -1;
}

bool cache_accepts(const struct cache_key *key, size_t size)
{
    OWNED_FD int directory = open_for_writing(key, size);
    return directory >= 0;
}

bool cache_put(const struct cache_key *key, struct span bytes)
{
    OWNED_FD int directory = open_for_writing(key, bytes.size);
    OWNED_MEMORY char *name = directory < 0 ? NULL : entry_name(key);
    if (!name)
        return false;
    /* It is named as an entry is, so that what a killed writer leaves is evicted in its turn. */
    OWNED_MEMORY char *temporary =
        string_format("partial-%08x-%016" PRIx64 CACHE_SUFFIX, gettid(), monotonic_ns());
    OWNED_FD int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    /* There is no fsync(): what a crash of the machine damages fails its checksum. */
    trailer checksum = checksum_of(name, bytes);
    bool is_kept = fd_write_all(fd, bytes) &&
                   fd_write_all(fd, (struct span){(const void *)&checksum, sizeof checksum}) &&
                   renameat(directory, temporary, directory, name) == 0;
    if (!is_kept)
        unlinkat(directory, temporary, 0);
    /* Afterwards, so that the last of several writers sees what all have added. */
    cache_directory_evict(directory, max_total_size());
    return is_kept;
}

bool cache_get(const struct cache_key *key, struct cache_entry *out)
{
    *out = (struct cache_entry){0};
    OWNED_MEMORY char *name = max_total_size() ? entry_name(key) : NULL;
    OWNED_FD int directory = name ? cache_directory_open(false) : -1;
    if (directory < 0)
        return false;
    OWNED_FD int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        !cache_is_private(&status) || status.st_size < CACHE_MIN_ENTRY_SIZE ||
        (uint64_t)status.st_size > max_total_size() ||
        !mapped_file_init(&out->file, fd, status.st_size))
        return false;
    out->bytes = span_slice(out->file.span, 0, status.st_size - sizeof(trailer));
    out->checksum = checksum_of(name, out->bytes);
    if (!cache_entry_is_intact(out)) {
        cache_entry_deinit(out);
        return false;
    }
    /* Eviction goes by this time, as many file systems keep no time of access. */
    if (status.st_mtime < time(NULL) - TOUCH_INTERVAL_S)
        futimens(fd, NULL);
    return true;
}

bool cache_entry_is_intact(const struct cache_entry *entry)
{
    /* The caller's reads come first. */
    atomic_signal_fence(memory_order_seq_cst);
    return !entry->bytes.size ||
           memcmp(entry->bytes.bytes + entry->bytes.size, &entry->checksum, sizeof(trailer)) == 0;
}

void cache_entry_deinit(struct cache_entry *entry)
{
    mapped_file_deinit(&entry->file);
    *entry = (struct cache_entry){0};
}
