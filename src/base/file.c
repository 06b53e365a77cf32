#include "base/file.h"

#include "base/file_guard.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { STREAM_BLOCK = 4 << 20 };

struct error *file_read(const char *path, struct buffer *out)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("cannot open %s", path);
    for (;;) {
        vector_reserve(out, out->count + 4096);
        ssize_t got =
            TEMP_FAILURE_RETRY(read(fd, out->items + out->count, out->capacity - out->count));
        if (got <= 0)
            return got ? error_errno("cannot read %s", path) : NULL;
        out->count += got;
    }
}

char *file_read_text(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    SCOPED(buffer) struct buffer text = {0};
    if (error_discard(file_read(path, &text)))
        return NULL;
    while (text.count && isspace(text.items[text.count - 1]))
        text.count--;
    return string_copy(buffer_text(&text));
}

int64_t file_read_number(const char *path, int64_t otherwise)
{
    OWNED_MEMORY char *text = file_read_text("%s", path);
    return text && *text ? strtoll(text, NULL, 10) : otherwise;
}

struct error *directory_prepare(const char *path, unsigned mode)
{
    OWNED_MEMORY char *inside = string_format("%s/.", path);
    for (char *slash = inside; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (mkdir(inside, mode) < 0 && errno != EEXIST)
            return error_errno("cannot create %s", inside);
    }
    return access(*path ? inside : path, W_OK | X_OK) == 0
               ? NULL
               : error_errno("cannot write in %s", path);
}

ssize_t fd_read_full(int fd, uint8_t *block, size_t size)
{
    size_t filled = 0;
    for (ssize_t got = 1; filled < size && got; filled += got)
        if ((got = TEMP_FAILURE_RETRY(read(fd, block + filled, size - filled))) < 0)
            return -1;
    return (ssize_t)filled;
}

bool fd_write_all(int fd, struct span bytes)
{
    while (bytes.size) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.bytes, bytes.size));
        if (written < 0)
            return false;
        bytes = span_from(bytes, written);
    }
    return true;
}

/* Writable, because libelf takes its memory to be so. */
enum { PROTECTION = PROT_READ | PROT_WRITE };

static uintptr_t page_size;

/* Other programs truncate files that we have mapped: `cp` over a binary does. */
static void replace_lost_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    void *page = (void *)((uintptr_t)info->si_addr & -page_size);
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_size, PROTECTION, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page) {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved_errno;
}

static void guard_mappings(void)
{
    page_size = sysconf(_SC_PAGESIZE);
    struct sigaction action = {.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}

bool mapped_file_init(struct mapped_file *file, int fd, uint64_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_mappings);
    *file = (struct mapped_file){0};
    if (size != (size_t)size) {
        errno = EFBIG;
        return false;
    }
    void *bytes = size ? mmap(NULL, size, PROTECTION, MAP_PRIVATE | MAP_NORESERVE, fd, 0) : NULL;
    /* A file may be too large for the address space; any other would just lose its names. */
    if (bytes == MAP_FAILED && sizeof(size_t) == 8 && size <= UINT32_MAX)
        memory_check_errno();
    if (bytes == MAP_FAILED)
        return false;
    file->span = (struct span){bytes, size};
    return true;
}

/* Readers go over their input more than once. A long one waits on disk, where there is one. */
static struct error *map_stream(struct mapped_file *file, int fd, const char *path)
{
    const char *directory = getenv("TMPDIR") ?: "/var/tmp";
    OWNED_FD int copy = -1;
    OWNED_MEMORY uint8_t *block = memory_resize(NULL, STREAM_BLOCK, 1);
    uint64_t size = 0;
    for (ssize_t got = STREAM_BLOCK; got == STREAM_BLOCK; size += got) {
        if ((got = fd_read_full(fd, block, STREAM_BLOCK)) < 0)
            return error_errno("cannot read %s", path);
        if (!size && got == STREAM_BLOCK)
            copy = open(directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
        if (copy < 0) {
            copy = memfd_create("input", MFD_CLOEXEC);
            directory = "memory";
        }
        if (!fd_write_all(copy, (struct span){block, got}))
            return error_errno("cannot keep a copy of %s in %s", path, directory);
    }
    return mapped_file_init(file, copy, size) ? NULL : error_errno("cannot map %s", path);
}

struct error *mapped_file_open(struct mapped_file *file, const char *path)
{
    bool is_standard_input = strcmp(path, "-") == 0;
    OWNED_FD int fd = is_standard_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno("cannot open %s", path);
    if (S_ISCHR(status.st_mode))
        return error_new("cannot read %s: it is a terminal or a device", path);
    /* A recording is known by its content, and the daemon reads ever more of them. */
    if (S_ISREG(status.st_mode) && file_kind_of_fd(fd) != FILE_RECORDING)
        file_guard_add_input(&status);
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return map_stream(file, fd, is_standard_input ? "standard input" : path);
    return mapped_file_init(file, fd, status.st_size) ? NULL : error_errno("cannot map %s", path);
}

void mapped_file_release(const struct mapped_file *file, struct span part)
{
    uintptr_t base = (uintptr_t)file->span.bytes, from = (uintptr_t)part.bytes;
    if (!part.size || from < base || from + part.size > base + file->span.size)
        return;
    uintptr_t start = from & -page_size;
    madvise((void *)start, from + part.size - start, MADV_DONTNEED);
}

void mapped_file_deinit(struct mapped_file *file)
{
    if (file->span.size)
        munmap((void *)file->span.bytes, file->span.size);
    *file = (struct mapped_file){0};
}
