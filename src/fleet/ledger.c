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

struct error *ledger_init(struct ledger *ledger, const char *server, uint64_t recording)
{
    OWNED_MEMORY char *directory = directory_path();
    TRY(error_wrap(directory_prepare(directory, 0700),
                   "cannot note what is pushed (XDG_STATE_HOME says where)"));
    remove_old_ledgers(directory);
    OWNED_MEMORY char *path =
        string_format("%s/%016" PRIx64, directory,
                      (uint64_t)XXH3_64bits_withSeed(server, strlen(server), recording));
    ledger->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ledger->fd < 0 || flock(ledger->fd, LOCK_EX) < 0 ||
        read(ledger->fd, &ledger->current, sizeof ledger->current) < 0)
        return error_errno("cannot note what is pushed in %s", directory);
    return NULL;
}

struct error *ledger_save(const struct ledger *ledger)
{
    if (pwrite(ledger->fd, &ledger->current, sizeof ledger->current, 0) != sizeof ledger->current)
        return error_errno("cannot note what is pushed");
    return NULL;
}

void ledger_deinit(struct ledger *ledger)
{
    fd_cleanup(&ledger->fd);
}
