/*
 * Sends a process's mappings ahead of the samples that need them, as it may be gone by the time
 * that the engine looks. It runs in the signal handler, and so makes bare system calls: libc's are
 * points of cancellation.
 */
#include "inprocess/sampler_mappings.h"

#include "inprocess/interpose.h"
#include "inprocess/sampler_build_id.h"
#include "inprocess/sampler_mask.h"
#include "inprocess/sampler_writer.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>

enum { MAX_RANGES = 4096, TEXT_BYTES = 4 * PATH_MAX, PATIENCE = 200 };

static atomic_bool is_stale = true, is_being_read, is_inherited;
static atomic_uint unloads;

/* Rising. A pc outside them all shows that code was mapped, by a JIT compiler or a loader. */
static struct {
    atomic_uintptr_t start, end;
} ranges[MAX_RANGES];
static atomic_size_t range_count;

/* The last listing, if it took one message. A child sends it as its own, with no system call. */
static struct {
    bool is_whole;
    uint32_t size;
    uint8_t bytes[SAMPLER_PAYLOAD_BYTES];
} kept;

struct listing {
    struct sampler_message *message;
    size_t count;
    uint64_t base, base_inode; /* of the latest mapping of a file's start */
};

DEFINE_NEXT(dlclose)

/* Sets *@p has_changed if the loader's counts have. It holds its lock meanwhile. */
static int check_loader(struct dl_phdr_info *info, size_t size, void *has_changed)
{
    (void)size;
    static unsigned long long loads_seen, unloads_seen;
    *(bool *)has_changed = info->dlpi_adds != loads_seen;
    unloads += info->dlpi_subs != unloads_seen;
    loads_seen = info->dlpi_adds;
    unloads_seen = info->dlpi_subs;
    return 1;
}

void sampler_follow_loader(void)
{
    if (!sampler_knows_thread()) {
        atomic_store(&is_stale, true);
        return;
    }
    bool has_changed = false;
    dl_iterate_phdr(check_loader, &has_changed);
    if (!has_changed)
        return;
    atomic_store(&is_stale, true);
    int saved_errno = errno;
    sigset_t all, former;
    sigfillset(&all);
    sampler_mask_change(SIG_SETMASK, &all, &former);
    sampler_update_mappings((uintptr_t)sampler_follow_loader);
    sampler_mask_change(SIG_SETMASK, &former, NULL);
    errno = saved_errno;
}

/*
 * glibc's start-up code in each library calls this if it exists, before any constructor. dlopen()
 * itself cannot be wrapped, as its search path depends on who calls it.
 */
EXPORTED __attribute__((weak)) void __gmon_start__(void);
void __gmon_start__(void)
{
    sampler_follow_loader();
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
EXPORTED int dlclose(void *handle)
{
    int result = next_dlclose()(handle);
    unloads++;
    atomic_store(&is_stale, true);
    return result;
}

void sampler_forget_mappings(void)
{
    atomic_store(&is_stale, true);
}

void sampler_inherit_mappings(void)
{
    if (atomic_exchange(&is_being_read, false) || !kept.is_whole)
        atomic_store(&is_stale, true);
    atomic_store(&is_inherited, true);
}

static bool is_known(uintptr_t pc)
{
    for (size_t low = 0, high = atomic_load(&range_count); low < high;) {
        size_t middle = (low + high) / 2;
        if (pc < ranges[middle].start)
            high = middle;
        else if (pc >= ranges[middle].end)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

void sampler_expect_code(uintptr_t address)
{
    if (!is_known(address))
        atomic_store(&is_stale, true);
}

/* The last range takes in all that have no room. */
static void remember_range(struct listing *listing, uint64_t start, uint64_t end)
{
    if (start > UINTPTR_MAX)
        return;
    if (listing->count < MAX_RANGES)
        ranges[listing->count++].start = start;
    ranges[listing->count - 1].end = end;
}

/* Read a number, and step over the character after it. */
static uint64_t take_number(const char **at, unsigned base)
{
    uint64_t value = 0;
    for (; (**at >= '0' && **at <= '9') || (base == 16 && **at >= 'a' && **at <= 'f'); ++*at)
        value = value * base + (**at <= '9' ? **at - '0' : **at - 'a' + 10);
    *at += **at != 0;
    return value;
}

static void add_line(struct listing *listing, const char *at)
{
    struct sampler_mapping mapping = {.start = take_number(&at, 16)};
    mapping.end = take_number(&at, 16);
    if (strnlen(at, 5) < 5)
        return;
    bool is_code = at[2] == 'x';
    at += 5;
    mapping.file_offset = take_number(&at, 16);
    take_number(&at, 16); /* The device's two numbers. */
    take_number(&at, 16);
    mapping.inode = take_number(&at, 10);
    at += strspn(at, " ");
    if (mapping.inode && !mapping.file_offset) {
        listing->base = mapping.start;
        listing->base_inode = mapping.inode;
    }
    if (!is_code)
        return;
    remember_range(listing, mapping.start, mapping.end);
    mapping.unloads = mapping.inode ? unloads : 0;
    if (mapping.inode && mapping.inode == listing->base_inode)
        sampler_find_build_id(&mapping, listing->base);

    size_t path_size = strlen(at) + 1, size = (sizeof mapping + path_size + 7) & ~(size_t)7;
    if (listing->message && listing->message->payload_size + size > SAMPLER_PAYLOAD_BYTES) {
        sampler_publish(listing->message);
        listing->message = sampler_claim(SAMPLER_MORE_MAPPINGS);
    }
    if (!listing->message)
        return;
    uint8_t *to = listing->message->payload + listing->message->payload_size;
    memcpy(to, &mapping, sizeof mapping);
    memcpy(to + sizeof mapping, at, path_size);
    listing->message->payload_size += size;
}

static void add_lines(struct listing *listing, int fd)
{
    static char text[TEXT_BYTES];
    size_t held = 0;
    for (long got; (got = syscall(SYS_read, fd, text + held, sizeof text - held)) > 0;) {
        char *line = text, *end = text + held + got;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = 0;
            add_line(listing, line);
        }
        held = end - line;
        memmove(text, line, held);
    }
}

static bool send_mappings(void)
{
    struct listing listing = {sampler_claim(SAMPLER_MAPPINGS)};
    if (!listing.message)
        return false;
    /* Not /proc/self, which shows nothing once the main thread has exited. */
    int fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        add_lines(&listing, fd);
        syscall(SYS_close, fd);
    } else {
        listing.message->kind = SAMPLER_MAPPINGS_HIDDEN;
        remember_range(&listing, 0, UINTPTR_MAX);
    }
    atomic_store(&range_count, listing.count);
    if (!listing.message)
        return false;
    kept.is_whole = listing.message->kind == SAMPLER_MAPPINGS;
    kept.size = listing.message->payload_size;
    memcpy(kept.bytes, listing.message->payload, kept.size);
    sampler_publish(listing.message);
    return true;
}

static bool send_kept_mappings(void)
{
    struct sampler_message *message = sampler_claim(SAMPLER_MAPPINGS);
    if (!message)
        return false;
    message->payload_size = kept.size;
    memcpy(message->payload, kept.bytes, kept.size);
    sampler_publish(message);
    return true;
}

static bool is_current(uintptr_t pc)
{
    return !atomic_load(&is_stale) && is_known(pc);
}

bool sampler_update_mappings(uintptr_t pc)
{
    if (is_current(pc) && !atomic_load(&is_inherited) && !atomic_load(&is_being_read))
        return true;
    /* The reader is another thread, as the handler blocks all signals. */
    for (int tries = 0; atomic_exchange(&is_being_read, true); tries++) {
        if (tries == PATIENCE)
            return false;
        syscall(SYS_nanosleep, (long[]){0, 100000}, NULL);
    }
    bool is_sent = is_current(pc);
    if (!is_sent) {
        atomic_store(&is_stale, false);
        is_sent = send_mappings();
    } else if (atomic_load(&is_inherited)) {
        is_sent = send_kept_mappings();
    }
    atomic_store(&is_inherited, false);
    if (!is_sent)
        atomic_store(&is_stale, true);
    atomic_store(&is_being_read, false);
    return is_sent;
}
