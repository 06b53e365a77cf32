#include "runtime/late_maps.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

/* A pid means something only within one boot of one machine. */
static const char *boot_id(struct late_maps *maps)
{
    if (!maps->boot_id) {
        maps->boot_id = file_read_text("/proc/sys/kernel/random/boot_id") ?: string_copy("");
        *strchrnul(maps->boot_id, '\n') = 0;
    }
    return maps->boot_id;
}

char *late_maps_format_hint(struct late_maps *maps, const struct late_map_hint *hint)
{
    return string_format("%d %u %" PRIu64 " %" PRIx64 " %s", hint->pid, hint->user,
                         hint->start_wall_ns, hint->address, boot_id(maps));
}

static void read_map(const char *path, const struct late_map_hint *hint, struct jit_table *table)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    SCOPED(mapped_file) struct mapped_file file = {0};
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_uid == 0 || status.st_uid == hint->user) &&
        timespec_ns(status.st_mtim) >= hint->start_wall_ns &&
        mapped_file_init(&file, fd, status.st_size))
        jit_table_add_map(table, file.span, 0, 0);
}

const char *late_maps_follow_hint(void *context, const char *text)
{
    struct late_maps *maps = context;
    struct late_map_hint hint;
    int boot_at = 0;
    /* NOLINTNEXTLINE(cert-err34-c): a number out of range only finds no map. */
    sscanf(text, "%" SCNd32 " %" SCNu32 " %" SCNu64 " %" SCNx64 " %n", &hint.pid, &hint.user,
           &hint.start_wall_ns, &hint.address, &boot_at);
    if (!boot_at || !*boot_id(maps) || strcmp(text + boot_at, boot_id(maps)) != 0)
        return NULL;
    OWNED_MEMORY char *path = string_format("/tmp/perf-%d.map", hint.pid);
    uint64_t key = hash_mix(hint.start_wall_ns) + map_key(hint.pid, hint.user);
    uint64_t number = map_get(&maps->by_process, key);
    if (!number) {
        map_set(&maps->by_process, key, number = maps->tables.count + 1);
        read_map(path, &hint, vector_at(&maps->tables, number - 1));
    }
    const struct jit_symbol *symbol =
        jit_table_find_timeless(&maps->tables.items[number - 1], hint.address);
    if (!symbol)
        return NULL;
    OWNED_MEMORY char *note = string_format(
        "names were taken from %s, which was written after the recording: code that was "
        "replaced in between has its successor's name",
        path);
    profile_add_note(maps->profile, "late_map", note);
    return symbol->name;
}

void late_maps_deinit(struct late_maps *maps)
{
    vector_each (table, &maps->tables)
        jit_table_deinit(table);
    vector_free(&maps->tables);
    map_deinit(&maps->by_process);
    free(maps->boot_id);
}
