#include "engine/heap_attach.h"

#include "base/file.h"
#include "base/text.h"
#include "inprocess/heap_door.h"
#include "inprocess/seccomp_count.h"
#include "os/fd_holder.h"
#include "os/target_tasks.h"
#include "profile/heap_events.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

/* The library's data is a page or two. */
enum { MAX_DATA_BYTES = 1 << 20 };

struct heap_attachment {
    struct target_tasks *tasks;
    VECTOR(struct fd_holder) holders;
};

/* A process that has been found ready. */
struct guest {
    int32_t pid;
    int memory; /* it stays with the program that was examined, whatever exec or exit follows */
    uint64_t door_address;
    struct heap_door door;
    struct stat owner;
};

typedef VECTOR(struct guest) guest_list;

static struct error *open_memory(struct guest *guest, int32_t tid)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/task/%d/mem", guest->pid, tid);
    guest->memory = open(path, O_RDWR | O_CLOEXEC);
    if (guest->memory >= 0)
        return NULL;
    if (errno != EACCES && errno != EPERM)
        return error_errno("cannot open its memory");
    int scope = file_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    if (scope)
        return error_new("only root may attach, as kernel.yama.ptrace_scope is %d", scope);
    return error_new("only root may attach, as it is another user's or is not dumpable");
}

static void search_data(struct guest *guest, uint64_t start, size_t size)
{
    OWNED_MEMORY uint8_t *data = memory_resize(NULL, size, 1);
    ssize_t count = pread(guest->memory, data, size, (off_t)start);
    for (ssize_t at = 0; at + (ssize_t)sizeof guest->door <= count;
         at += _Alignof(struct heap_door))
        if (memcmp(data + at, HEAP_DOOR_MAGIC, sizeof HEAP_DOOR_MAGIC) == 0) {
            memcpy(&guest->door, data + at, sizeof guest->door);
            guest->door_address = start + at;
        }
}

/* By its bytes and not by a symbol, as the file may have been replaced since it was loaded. */
static struct error *find_door(struct guest *guest, char *maps)
{
    bool has_library = false;
    for (char *line; (line = strsep(&maps, "\n"));) {
        if (!strstr(line, HEAP_LIBRARY_STEM))
            continue;
        has_library = true;
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        if (text_starts_with(line, " rw") && end - start <= MAX_DATA_BYTES)
            search_data(guest, start, end - start);
    }
    if (!has_library)
        return error_new("it needs the heap's library from the start: run it with 'sonde preload "
                         "COMMAND'");
    if (!guest->door_address || guest->door.word_size != sizeof(void *) ||
        strncmp(guest->door.version, SAMPLER_MAGIC, sizeof guest->door.version) != 0)
        return error_new("its library is of another version or word size than this Sonde");
    return NULL;
}

/* The name leads to the channel for as long as its recorder runs. */
static bool has_recorder(struct heap_door *door)
{
    door->channel_name[sizeof door->channel_name - 1] = 0;
    char *path = strchr(door->channel_name, ':');
    uint64_t inode = path ? strtoull(path + 1, &path, 10) : 0;
    struct stat status;
    return inode && text_starts_with(path, ":/proc/") &&
           (stat(path + 1, &status) == 0 ? status.st_ino == inode : errno == EACCES);
}

static struct error *check_door(struct heap_door *door)
{
    if (door->state == DOOR_SANITIZER)
        return error_new("a sanitizer has taken over its allocator");
    if (door->state == DOOR_SIGNAL_ENGINE)
        return error_new("its library has served the signal engine, and cannot change recorders");
    if (door->state != DOOR_OPEN)
        return error_new("its library has not started, or found a seccomp filter that 'sonde "
                         "preload' did not run under");
    return has_recorder(door) ? error_new("another Sonde is recording its heap") : NULL;
}

/* The library opens the channel through /proc, and names its threads by the ids that it sees. */
static struct error *check_surroundings(struct guest *guest, int32_t tid)
{
    OWNED_MEMORY char *status = string_format("/proc/%d/task/%d/status", guest->pid, tid);
    OWNED_MEMORY char *ids = string_format("/proc/%d/task/%d/ns/pid", guest->pid, tid);
    OWNED_MEMORY char *its_proc =
        string_format("/proc/%d/task/%d/root/proc/%d/ns/pid", guest->pid, tid, guest->pid);
    OWNED_MEMORY char *directory = string_format("/proc/%d", guest->pid);
    struct stat own = {0}, its = {0};
    stat("/proc/self/ns/pid", &own);
    stat(ids, &its);
    if (own.st_ino != its.st_ino)
        return error_new("it is in another pid namespace: run Sonde in its container");
    if (stat(its_proc, &its) < 0 || stat(directory, &guest->owner) < 0)
        return error_new("it has no /proc, through which it would reach Sonde");
    if (seccomp_count_filters_in(status) > seccomp_count_filters())
        return error_new("it has a seccomp filter, under which a sample could be fatal");
    return NULL;
}

static struct error *examine(struct guest *guest)
{
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(guest->pid, &tids);
    SCOPED(buffer) struct buffer maps = {0};
    /* A first thread that has exited shows no memory, but the second does. */
    bool is_first_gone = tids.count > 1 && !proc_read_maps_text(guest->pid, guest->pid, &maps);
    int32_t tid = is_first_gone ? tids.items[1] : guest->pid;
    TRY(open_memory(guest, tid));
    /* Until it is closed, so that two recorders cannot both find the door free. */
    if (flock(guest->memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_new("another Sonde is attaching to it");
    proc_read_maps_text(guest->pid, tid, &maps);
    TRY(find_door(guest, (char *)buffer_text(&maps)));
    return check_surroundings(guest, tid) ?: check_door(&guest->door);
}

static bool is_named(const struct targets *targets, int32_t pid)
{
    vector_each (named, &targets->pids)
        if (proc_process_of(*named) == pid)
            return true;
    return false;
}

static bool is_listed(const guest_list *guests, int32_t pid)
{
    vector_each (guest, guests)
        if (guest->pid == pid)
            return true;
    return false;
}

/* A descendant that cannot join is only told of. */
static struct error *list_guests(const struct record_settings *settings, struct profile *profile,
                                 guest_list *out)
{
    const struct targets *targets = &settings->targets;
    OWNED_VECTOR id_list pids = {0};
    targets_list_processes(targets, &pids);
    vector_each (pid, &pids) {
        if (is_listed(out, *pid) || *pid == getpid())
            continue;
        struct guest guest = {.pid = *pid, .memory = -1};
        OWNED(error) struct error *obstacle = examine(&guest);
        if (!obstacle) {
            vector_push(out, guest);
            continue;
        }
        fd_cleanup(&guest.memory);
        OWNED_MEMORY char *text = string_format(
            "--heap cannot attach to process %d: %s; " HEAP_REMEDY, *pid, obstacle->message);
        if (is_named(targets, *pid) && !settings->source.ignores_open_failure)
            return error_new("%s", text);
        profile_add_note(profile, HEAP_NOTE, text);
    }
    return NULL;
}

/* Only its own user can open a process's descriptors, so another user gets a go-between. */
static struct error *name_channel(struct heap_attachment *attachment,
                                  const struct sampler_link *link, const struct stat *owner,
                                  char **out)
{
    struct fd_holder holder = {.pid = getpid(), .fd = link->fd, .uid = geteuid(), .gid = getegid()};
    vector_each (known, &attachment->holders)
        if (known->uid == owner->st_uid && known->gid == owner->st_gid)
            holder = *known;
    if (holder.uid != owner->st_uid || holder.gid != owner->st_gid) {
        TRY(fd_holder_start(&holder, link->fd, owner->st_uid, owner->st_gid));
        vector_push(&attachment->holders, holder);
    }
    *out = sampler_link_name(link, holder.pid, holder.fd);
    return NULL;
}

static void write_door(const struct guest *guest, size_t start, size_t end)
{
    /* It fails only if the program has gone. */
    (void)!pwrite(guest->memory, (const uint8_t *)&guest->door + start, end - start,
                  (off_t)(guest->door_address + start));
}

static struct error *knock(struct heap_attachment *attachment, const struct sampler_link *link,
                           struct guest *guest)
{
    OWNED_MEMORY char *name = NULL;
    TRY(name_channel(attachment, link, &guest->owner, &name));
    snprintf(guest->door.channel_name, sizeof guest->door.channel_name, "%s", name);
    guest->door.invited_pid = guest->pid;
    guest->door.knocks++;
    size_t knocks = offsetof(struct heap_door, knocks);
    write_door(guest, offsetof(struct heap_door, channel_name), knocks);
    write_door(guest, knocks, knocks + sizeof guest->door.knocks);
    return NULL;
}

struct error *heap_attach(const struct record_settings *settings, const struct sampler_link *link,
                          struct profile *profile, struct heap_attachment **out)
{
    OWNED(heap_attachment) struct heap_attachment *attachment = NEW(struct heap_attachment);
    TRY(target_tasks_create(&settings->targets, 0, &attachment->tasks));
    OWNED_VECTOR guest_list guests = {0};
    struct error *error = list_guests(settings, profile, &guests);
    vector_each (guest, &guests) {
        error = error ?: knock(attachment, link, guest);
        close(guest->memory);
    }
    TRY(error);
    profile_set_number(profile, HEAP_ATTACHED_PROPERTY, guests.count);
    if (guests.count)
        profile_add_note(profile, HEAP_NOTE,
                         "what was allocated before the recording attached is unknown, and is in "
                         "neither live nor peak");
    *out = MOVE(attachment);
    return NULL;
}

bool heap_attachment_has_ended(struct heap_attachment *attachment)
{
    return target_tasks_has_ended(attachment->tasks);
}

void heap_attachment_destroy(struct heap_attachment *attachment)
{
    if (!attachment)
        return;
    vector_each (holder, &attachment->holders)
        fd_holder_end(holder);
    vector_free(&attachment->holders);
    target_tasks_destroy(attachment->tasks);
    free(attachment);
}
