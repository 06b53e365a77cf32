#include "fleet/ledger.h"

#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <xxhash.h>

/* Far longer than a server goes on accepting a recording. */
enum { KEPT_SECONDS = 7 * 86400 };

static char *directory_path(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    return state && *state ? string_format("%s/sonde/pushed", state)
                           : string_format("%s/.local/state/sonde/pushed", getenv("HOME") ?: "");
}

static void remove_old_ledgers(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    struct stat status;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 &&
            status.st_mtime + KEPT_SECONDS < time(NULL))
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

/* An entry is an instalment, the name of its series, and a NUL. */
static void read_entries(struct ledger *ledger, struct buffer *file)
{
    const char *bytes = buffer_text(file);
    size_t at = 0;
    ledger->is_new = true;
    while (at + sizeof(struct instalment) <= file->count) {
        const char *series = bytes + at + sizeof(struct instalment);
        if (strcmp(series, ledger->series) == 0) {
            memcpy(&ledger->current, bytes + at, sizeof ledger->current);
            ledger->is_new = false;
            break;
        }
        vector_push(&ledger->other_series, string_copy(series));
        at += sizeof(struct instalment) + strlen(series) + 1;
    }
    ledger->offset = at;
}

struct error *ledger_init(struct ledger *ledger, const char *server, uint64_t recording,
                          const char *series)
{
    OWNED_MEMORY char *directory = directory_path();
    TRY(error_wrap(directory_prepare(directory, 0700),
                   "cannot note what is pushed (XDG_STATE_HOME says where)"));
    remove_old_ledgers(directory);
    OWNED_MEMORY char *path =
        string_format("%s/%016" PRIx64, directory,
                      (uint64_t)XXH3_64bits_withSeed(server, strlen(server), recording));
    ledger->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ledger->fd < 0 || flock(ledger->fd, LOCK_EX) < 0)
        return error_errno("cannot note what is pushed in %s", directory);
    SCOPED(buffer) struct buffer file = {0};
    TRY(file_read(path, &file));
    ledger->series = series;
    read_entries(ledger, &file);
    return NULL;
}

struct error *ledger_save(const struct ledger *ledger)
{
    SCOPED(buffer) struct buffer entry = {0};
    buffer_put(&entry, &ledger->current, sizeof ledger->current);
    buffer_put(&entry, ledger->series, strlen(ledger->series) + 1);
    if (pwrite(ledger->fd, entry.items, entry.count, ledger->offset) != (ssize_t)entry.count)
        return error_errno("cannot note what is pushed");
    return NULL;
}

void ledger_deinit(struct ledger *ledger)
{
    vector_each (series, &ledger->other_series)
        free(*series);
    vector_free(&ledger->other_series);
    fd_cleanup(&ledger->fd);
}
