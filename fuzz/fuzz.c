#include "fuzz.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

extern const struct fuzz_target *const __start_sonde_fuzz_targets[];
extern const struct fuzz_target *const __stop_sonde_fuzz_targets[];

static const struct fuzz_target *target;
static char *scratch;
static size_t accepted;

void fuzz_fail(const char *file, int line, const char *condition)
{
    dprintf(STDERR_FILENO, "fuzz: %s:%d: %s does not hold\n", file, line, condition);
    abort();
}

void fuzz_count_accepted(void)
{
    accepted++;
}

size_t fuzz_accepted(void)
{
    return accepted;
}

char *fuzz_path(const char *name)
{
    return string_format("%s/%s", scratch, name);
}

char *fuzz_save(const char *name, struct span bytes)
{
    char *path = fuzz_path(name);
    /* After O_TRUNC, ext4 would write each input to the disk. */
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd_write_all(fd, bytes) && ftruncate(fd, bytes.size) == 0);
    return path;
}

char *fuzz_text(struct span bytes)
{
    char *text = memory_new(bytes.size + 1, 1);
    return bytes.size ? memcpy(text, bytes.bytes, bytes.size) : text;
}

void fuzz_require_safe_for_terminal(struct span text)
{
    for (const char *control = "\a\b\r\x1b\x7f"; text.size && *control; control++)
        REQUIRE(!memchr(text.bytes, *control, text.size));
}

/* Whatever an input asks for, it gets neither a perf event nor the network. */
static void confine(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = ARRAY_COUNT(rules), .filter = rules};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    REQUIRE(socket(AF_INET, SOCK_STREAM, 0) < 0 && errno == EPERM);
    unsetenv("DEBUGINFOD_URLS");
    unsetenv("PERF_BUILDID_DIR");
    setenv("HOME", scratch, true);
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
    const char *name = getenv("SONDE_FUZZ_TARGET"), *temporary = getenv("TMPDIR");
    for (const struct fuzz_target *const *at = __start_sonde_fuzz_targets;
         at < __stop_sonde_fuzz_targets; at++)
        if (name && strcmp((*at)->name, name) == 0)
            target = *at;
    if (!target) {
        fputs("fuzz: SONDE_FUZZ_TARGET names no target\n", stderr);
        exit(2);
    }
    scratch = string_format("%s/sonde-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    REQUIRE(mkdtemp(scratch));
    atexit(remove_scratch);
    confine();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    target->run((struct span){bytes, size});
    return 0;
}
