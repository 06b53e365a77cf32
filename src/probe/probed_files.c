#include "probe/probed_files.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/launch.h"
#include "process/proc_gate.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PROC_TIMEOUT_MS = 1000 };

/* NULL unless it is an ELF file. */
static struct probed_file *open_file(struct probed_files *files, const char *path, const char *name)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    uint64_t key = hash_mix(status.st_dev) ^ status.st_ino;
    struct probed_file *file = map_get_pointer(&files->by_inode, key);
    if (file)
        return file;
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct image *image =
        fd >= 0 && fstat(fd, &status) == 0 ? image_from_fd(fd, status.st_size) : NULL;
    if (!image)
        return NULL;
    files->store = files->store ?: binary_store_create(&(struct binary_store_settings){0});
    file = NEW(struct probed_file);
    file->binary = binary_store_adopt(files->store, name, BINARY_FILE, image);
    file->kernel_path = string_format("/proc/self/fd/%d", fd);
    file->fd = fd_move(&fd);
    map_set_pointer(&files->by_inode, key, file);
    return file;
}

static struct probed_file *open_path(struct probed_files *files, const char *path)
{
    OWNED_MEMORY char *real = path ? realpath(path, NULL) : NULL;
    return real ? open_file(files, real, real) : NULL;
}

static bool is_listed(const probed_file_list *list, const struct probed_file *file)
{
    vector_each (listed, list)
        if (*listed == file)
            return true;
    return false;
}

static void add_once(probed_file_list *list, const struct probed_file *file)
{
    if (file && !is_listed(list, file))
        vector_push(list, file);
}

static void add_library(struct probed_files *files, struct probed_file *file)
{
    if (!file || is_listed(&files->programs, file))
        return;
    add_once(&files->libraries, file);
}

/* A whole machine's processes would give far more than was meant. */
static id_list list_processes(const struct targets *targets)
{
    id_list pids = {0};
    if (targets_are_tasks(targets) || targets->cgroup)
        targets_list_processes(targets, &pids);
    return pids;
}

const probed_file_list *probed_files_programs(struct probed_files *files)
{
    if (files->has_programs)
        return &files->programs;
    files->has_programs = true;
    OWNED_VECTOR id_list pids = list_processes(files->targets);
    vector_each (pid, &pids) {
        OWNED_MEMORY char *link = string_format("/proc/%d/exe", *pid);
        char path[PATH_MAX] = "";
        if (*pid != getpid() && readlink(link, path, sizeof path - 1) > 0)
            add_once(&files->programs, open_file(files, link, path));
    }
    /* Any word may be the program, as after env, taskset or mpirun. */
    for (char *const *word = files->command; !pids.count && word && *word; word++) {
        OWNED_MEMORY char *path = launch_find_program(*word);
        add_once(&files->programs, open_path(files, path));
    }
    return &files->programs;
}

static void add_mapped(void *context, const struct record *map)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/root%s", map->pid, record_text(map));
    if (*record_text(map) == '/')
        add_library(context, open_file(context, path, record_text(map)));
}

/* The program's own loader says what it would load, and runs none of it. */
static void list_needed(const struct probed_file *program, struct buffer *out)
{
    const char *loader = span_string(image_section(program->binary->image, ".interp").bytes, 0);
    int ends[2];
    if (!*loader || pipe2(ends, O_CLOEXEC) < 0)
        return;
    OWNED_FD int reading = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t pid;
    char *const argv[] = {(char *)loader, "--list", program->binary->path, NULL};
    int code = posix_spawn(&pid, loader, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    uint8_t block[4096];
    for (ssize_t count; (count = fd_read_full(reading, block, sizeof block)) > 0;)
        buffer_put(out, block, count);
    if (!code)
        waitpid(pid, NULL, 0);
}

/* Each is on a line such as "libz.so.1 => /lib/libz.so.1 (0x7f00)". */
static void add_needed(struct probed_files *files, const struct probed_file *program)
{
    SCOPED(buffer) struct buffer text = {0};
    list_needed(program, &text);
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n"));) {
        char *arrow = strstr(line, " => "), *end = strstr(line, " (0x");
        if (!end)
            continue;
        *end = 0;
        add_library(files, open_path(files, arrow && arrow < end ? arrow + strlen(" => ")
                                                                 : line + strspn(line, "\t ")));
    }
}

const probed_file_list *probed_files_libraries(struct probed_files *files)
{
    const probed_file_list *programs = probed_files_programs(files);
    if (files->has_libraries)
        return &files->libraries;
    files->has_libraries = true;
    OWNED_VECTOR id_list pids = list_processes(files->targets);
    SCOPED(proc_gate) struct proc_gate gate = {.timeout_ms = PROC_TIMEOUT_MS};
    vector_each (pid, &pids)
        if (*pid != getpid())
            proc_gate_maps(&gate, *pid, *pid, add_mapped, files);
    for (size_t i = 0; i < programs->count && !pids.count; i++)
        add_needed(files, programs->items[i]);
    return &files->libraries;
}

static void add_called(const probed_file_list *candidates, const char *name, probed_file_list *out)
{
    vector_each (file, candidates) {
        const char *path = (*file)->binary->path, *own = text_file_name(path);
        if (strcmp(path, name) == 0 ||
            (text_starts_with(own, name) && strchr(".- ", own[strlen(name)])))
            add_once(out, *file);
    }
}

struct error *probed_files_named(struct probed_files *files, const char *name,
                                 probed_file_list *out)
{
    /* The targets' own first: they may be in a container, or have been replaced since. */
    add_called(probed_files_programs(files), name, out);
    if (!out->count)
        add_called(probed_files_libraries(files), name, out);
    if (out->count)
        return NULL;
    OWNED_MEMORY char *program = launch_find_program(name);
    const char *path = access(name, F_OK) == 0 || !program ? name : program;
    if (access(path, R_OK) < 0)
        return strchr(name, '/') ? error_errno("cannot open %s", name)
                                 : error_new("the target has no file called %s; give the path of "
                                             "one that it loads later",
                                             name);
    add_once(out, open_path(files, path));
    return out->count ? NULL : error_new("%s is no program or library", name);
}

void probed_files_deinit(struct probed_files *files)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&files->by_inode, &position));) {
        struct probed_file *file = map_entry_pointer(entry);
        close(file->fd);
        free(file->kernel_path);
        free(file);
    }
    map_deinit(&files->by_inode);
    vector_free(&files->programs);
    vector_free(&files->libraries);
    binary_store_destroy(MOVE(files->store));
}
