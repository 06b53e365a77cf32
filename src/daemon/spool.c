#include "daemon/spool.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define STAMP_FORM "-00000000T000000.000000Z"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define DEFAULT_SOFT_LIMIT (UINT64_C(1) << 30)
#define MAX_DISK_RESERVE (UINT64_C(1) << 30)

enum { STAMP_LENGTH = sizeof STAMP_FORM - 1, LONGEST_NAME = 64, US_PER_SECOND = 1000000 };

static const char *const endings[SPOOL_STATE_COUNT] = {[SPOOL_OPEN] = ".open.sonde",
                                                       [SPOOL_PUSHED] = ".pushed.sonde",
                                                       [SPOOL_REFUSED] = ".refused.sonde",
                                                       [SPOOL_CLOSED] = ".sonde"};

struct error *spool_check_name(const char *name)
{
    if (!*name || *name == '.' || *name == '-' || name[strspn(name, NAME_CHARACTERS)] ||
        strlen(name) > LONGEST_NAME)
        return error_usage("a session's name has up to %d letters, digits, '_', '-' and '.', and "
                           "starts with neither of the last two",
                           LONGEST_NAME);
    return NULL;
}

char *spool_new_stem(struct spool *spool, const char *name)
{
    uint64_t now_us = clock_ns(CLOCK_REALTIME) / 1000;
    spool->last_stamp_us = now_us + (now_us == spool->last_stamp_us);
    time_t seconds = spool->last_stamp_us / US_PER_SECOND;
    struct tm parts;
    char stamp[STAMP_LENGTH];
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &parts));
    return string_format("%s-%s.%06" PRIu64 "Z", name, stamp, spool->last_stamp_us % US_PER_SECOND);
}

char *spool_path(const struct spool *spool, const char *stem, enum spool_state state)
{
    return string_format("%s/%s%s", spool->settings.directory, stem, endings[state]);
}

static const char *stamp_of(const char *stem)
{
    return stem + strlen(stem) - STAMP_LENGTH;
}

static bool is_stem(const char *text)
{
    if (strlen(text) <= STAMP_LENGTH)
        return false;
    const char *stamp = stamp_of(text);
    for (const char *form = STAMP_FORM; *form; form++, stamp++)
        if (*form == '0' ? !isdigit((unsigned char)*stamp) : *stamp != *form)
            return false;
    return true;
}

static bool add_file(struct spool *spool, const char *stem, enum spool_state state)
{
    OWNED_MEMORY char *path = spool_path(spool, stem, state);
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    /* A full disk leaves one, which every reader and server would refuse. */
    if (state == SPOOL_OPEN && !status.st_size && unlink(path) == 0)
        return false;
    vector_push(
        &spool->files,
        (struct spool_file){.stem = string_copy(stem), .state = state, .bytes = status.st_size});
    spool->bytes += status.st_size;
    spool->counts[state]++;
    return true;
}

void spool_set_state(struct spool *spool, struct spool_file *file, enum spool_state state)
{
    OWNED_MEMORY char *from = spool_path(spool, file->stem, file->state);
    OWNED_MEMORY char *to = spool_path(spool, file->stem, state);
    if (rename(from, to) < 0 && errno != ENOENT)
        spool->settings.log("cannot rename %s: %s", from, strerror(errno));
    spool->counts[file->state]--;
    spool->counts[state]++;
    file->state = state;
}

void spool_close(struct spool *spool, const char *stem)
{
    if (add_file(spool, stem, SPOOL_OPEN))
        spool_set_state(spool, &spool->files.items[spool->files.count - 1], SPOOL_CLOSED);
}

static int compare_ages(const void *left, const void *right)
{
    return strcmp(stamp_of(((const struct spool_file *)left)->stem),
                  stamp_of(((const struct spool_file *)right)->stem));
}

static void forget_files(struct spool *spool)
{
    vector_each (file, &spool->files)
        free(file->stem);
    spool->files.count = 0;
    spool->bytes = 0;
    memset(spool->counts, 0, sizeof spool->counts);
}

static void add_entry(struct spool *spool, const char *name, bool with_open)
{
    enum spool_state state = 0;
    while (state < SPOOL_STATE_COUNT && !text_ends_with(name, endings[state]))
        state++;
    if (state == SPOOL_STATE_COUNT || (state == SPOOL_OPEN && !with_open))
        return;
    OWNED_MEMORY char *stem = memory_checked(strndup(name, strlen(name) - strlen(endings[state])));
    if (is_stem(stem))
        add_file(spool, stem, state);
}

static void scan(struct spool *spool, bool with_open)
{
    DIR *listing = opendir(spool->settings.directory);
    if (!listing)
        return;
    forget_files(spool);
    for (struct dirent *entry; (entry = readdir(listing));)
        add_entry(spool, entry->d_name, with_open);
    closedir(listing);
    vector_sort(&spool->files, compare_ages);
}

struct error *spool_create(const struct spool_settings *settings, struct spool **out)
{
    TRY(directory_prepare(settings->directory, 0700));
    OWNED_FD int fd = open(settings->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("cannot write in %s", settings->directory);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_new("another daemon writes in %s", settings->directory);
    struct spool *spool = *out = NEW(struct spool);
    *spool = (struct spool){.settings = *settings, .fd = fd_move(&fd)};
    scan(spool, true);
    vector_each (file, &spool->files)
        if (file->state == SPOOL_OPEN)
            spool_set_state(spool, file, SPOOL_CLOSED);
    spool->soft_limit = spool->hard_limit = settings->max_bytes;
    /* What is above the default was kept on purpose, by a run that had a limit of its own. */
    if (settings->max_bytes == SPOOL_NO_LIMIT)
        spool->soft_limit =
            DEFAULT_SOFT_LIMIT + (spool->bytes > DEFAULT_SOFT_LIMIT ? spool->bytes : 0);
    return NULL;
}

void spool_destroy(struct spool *spool)
{
    if (!spool)
        return;
    forget_files(spool);
    vector_free(&spool->files);
    close(spool->fd);
    free(spool);
}

struct spool_file *spool_find(struct spool *spool, const char *stem)
{
    vector_each (file, &spool->files)
        if (strcmp(file->stem, stem) == 0)
            return file;
    return NULL;
}

/* Returns how many it removed. */
static size_t remove_oldest(struct spool *spool, enum spool_state state, uint64_t max_bytes)
{
    size_t kept = 0, count = spool->files.count;
    vector_each (file, &spool->files) {
        if (file->state != state || spool->bytes <= max_bytes) {
            spool->files.items[kept++] = *file;
            continue;
        }
        OWNED_MEMORY char *path = spool_path(spool, file->stem, state);
        if (unlink(path) < 0 && errno != ENOENT)
            spool->settings.log("cannot remove %s: %s", path, strerror(errno));
        spool->bytes -= file->bytes;
        spool->counts[state]--;
        free(file->stem);
    }
    spool->files.count = kept;
    return count - kept;
}

uint64_t spool_limit(const struct spool *spool)
{
    return MIN(spool->soft_limit, spool->hard_limit);
}

uint64_t spool_max_open_bytes(const struct spool *spool)
{
    /* They cannot be removed, so they get only a part. */
    bool has_limit = spool->settings.max_bytes != SPOOL_NO_LIMIT;
    return MIN(spool->hard_limit, has_limit ? UINT64_MAX : DEFAULT_SOFT_LIMIT) / 4;
}

/*
 * The limit is fixed when the disk first runs low. If it followed the free space, another program
 * that fills the disk would drive every recording out.
 */
static void watch_disk(struct spool *spool, uint64_t open_bytes)
{
    struct statvfs disk;
    if (spool->settings.max_bytes != SPOOL_NO_LIMIT || fstatvfs(spool->fd, &disk) < 0)
        return;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (available >= MIN((uint64_t)disk.f_blocks * disk.f_frsize / 10, MAX_DISK_RESERVE)) {
        spool->hard_limit = SPOOL_NO_LIMIT;
    } else if (spool->hard_limit == SPOOL_NO_LIMIT) {
        spool->hard_limit = spool->bytes + open_bytes + available / 2;
        spool->settings.log("the disk is nearly full: recordings are limited to %" PRIu64 " bytes",
                            spool->hard_limit);
    }
}

static bool has_removable(const struct spool *spool, enum spool_state state, uint64_t open_bytes)
{
    if (state == SPOOL_CLOSED && spool->settings.is_pushed && !spool->is_push_failing)
        return false;
    uint64_t limit = state == SPOOL_PUSHED ? spool_limit(spool) : spool->hard_limit;
    return spool->counts[state] && spool->bytes + open_bytes > limit;
}

/* Returns how many files it removed. */
static size_t trim_state(struct spool *spool, enum spool_state state, uint64_t open_bytes)
{
    if (!has_removable(spool, state, open_bytes))
        return 0;
    /* Somebody may have taken files away. A little more is freed, so that this look is rare. */
    scan(spool, false);
    if (!has_removable(spool, state, open_bytes))
        return 0;
    uint64_t limit = state == SPOOL_PUSHED ? spool_limit(spool) : spool->hard_limit;
    uint64_t room = limit - MIN(open_bytes, limit);
    return remove_oldest(spool, state, room - MIN(room, DEFAULT_SOFT_LIMIT) / 10);
}

void spool_trim(struct spool *spool, uint64_t open_bytes)
{
    watch_disk(spool, open_bytes);
    trim_state(spool, SPOOL_PUSHED, open_bytes);
    size_t dropped = trim_state(spool, SPOOL_REFUSED, open_bytes);
    dropped += trim_state(spool, SPOOL_CLOSED, open_bytes);
    spool->dropped += dropped;
    if (dropped)
        spool->settings.log("the limit on disk is reached: removed %zu old file%s%s", dropped,
                            text_plural(dropped),
                            spool->settings.is_pushed ? ", never pushed" : "");
}
