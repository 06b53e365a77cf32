#include "report/objdump.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { MNEMONIC_WIDTH = 7 };

static const struct toolchain {
    uint16_t machine;
    const char *triplet, *android_triplet;
} toolchains[] = {
    {.machine = EM_X86_64,
     .triplet = "x86_64-linux-gnu",
     .android_triplet = "x86_64-linux-android"},
    {.machine = EM_386, .triplet = "i686-linux-gnu", .android_triplet = "i686-linux-android"},
    {.machine = EM_AARCH64,
     .triplet = "aarch64-linux-gnu",
     .android_triplet = "aarch64-linux-android"},
    {.machine = EM_ARM,
     .triplet = "arm-linux-gnueabihf",
     .android_triplet = "arm-linux-androideabi"},
    {.machine = EM_RISCV,
     .triplet = "riscv64-linux-gnu",
     .android_triplet = "riscv64-linux-android"},
};

typedef VECTOR(char *) program_list;

void instructions_deinit(struct instructions *instructions)
{
    vector_each (instruction, instructions)
        free(instruction->text);
    vector_free(instructions);
}

static const struct toolchain *toolchain_for(uint16_t machine)
{
    for (size_t i = 0; i < ARRAY_COUNT(toolchains); i++) {
        if (toolchains[i].machine == machine)
            return &toolchains[i];
    }
    return NULL;
}

static void add_matches(program_list *programs, const char *directory, const char *pattern)
{
    if (!directory || !*directory)
        return;
    OWNED_MEMORY char *whole = string_format("%s/%s", directory, pattern);
    glob_t found;
    if (glob(whole, 0, NULL, &found) != 0)
        return;
    for (size_t i = found.gl_pathc; i--;)
        vector_push(programs, string_copy(found.gl_pathv[i]));
    globfree(&found);
}

/* The plain objdump knows its own machine, or all of them, and quickly says when it does not. */
static program_list candidates_for(const struct toolchain *toolchain)
{
    static const char *const ndk_variables[] = {"ANDROID_NDK_HOME", "ANDROID_NDK_ROOT"};
    program_list programs = {0};
    if (toolchain)
        vector_push(&programs, string_format("%s-objdump", toolchain->triplet));
    vector_push(&programs, string_copy("objdump"));
    vector_push(&programs, string_copy("llvm-objdump"));
    if (toolchain)
        vector_push(&programs, string_format("%s-objdump", toolchain->android_triplet));
    OWNED_MEMORY char *path = string_copy(getenv("PATH") ?: "");
    for (char *rest = path, *directory; (directory = strsep(&rest, ":"));)
        add_matches(&programs, directory, "llvm-objdump-[0-9]*");
    for (size_t i = 0; i < ARRAY_COUNT(ndk_variables); i++)
        add_matches(&programs, getenv(ndk_variables[i]),
                    "toolchains/llvm/prebuilt/*/bin/llvm-objdump");
    add_matches(&programs, getenv("ANDROID_HOME"),
                "ndk/*/toolchains/llvm/prebuilt/*/bin/llvm-objdump");
    return programs;
}

static bool holds_image(int fd, struct image *image)
{
    struct stat status;
    OWNED(image)
    struct image *again = fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
                              ? image_from_fd(fd, status.st_size)
                              : NULL;
    if (!again || again->bytes.size != image->bytes.size)
        return false;
    return image->build_id.size ? build_id_matches(&again->build_id, &image->build_id)
                                : image_code_hash(again) == image_code_hash(image);
}

/* objdump gets a descriptor, since the path may name another build by now, or a whole archive. */
static int open_image(struct image *image)
{
    OWNED_FD int fd = image->path ? open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd >= 0 && holds_image(fd, image))
        return fd_move(&fd);
    OWNED_FD int copy = memfd_create("image", MFD_CLOEXEC);
    return copy >= 0 && fd_write_all(copy, image->bytes) ? fd_move(&copy) : -1;
}

static char *read_back(int fd)
{
    return file_read_text("/proc/self/fd/%d", fd) ?: string_copy("");
}

/* The image is its standard input. */
static struct error *run(char *const *argv, int image_fd, char **output)
{
    OWNED_FD int out = memfd_create("listing", MFD_CLOEXEC);
    OWNED_FD int complaints = memfd_create("complaints", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, image_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    pid_t pid;
    int code = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ), status = 0;
    posix_spawn_file_actions_destroy(&actions);
    errno = code;
    if (code)
        return error_errno("cannot run %s", argv[0]);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!status) {
        *output = read_back(out);
        return NULL;
    }
    OWNED_MEMORY char *said = read_back(complaints);
    return error_new("%s failed: %.*s", argv[0], (int)strcspn(said, "\n"), said);
}

/* The tools pad with tabs and spaces, each in its own way. */
static char *tidy(char *text)
{
    SCOPED(buffer) struct buffer tidied = {0};
    for (char *state, *word = strtok_r(text, " \t", &state); word;
         word = strtok_r(NULL, " \t", &state))
        buffer_put_format(&tidied, "%-*s ", tidied.count ? 0 : MNEMONIC_WIDTH, word);
    while (tidied.count && tidied.items[tidied.count - 1] == ' ')
        tidied.count--;
    return text_clean(buffer_text(&tidied), TEXT_FOR_TERMINAL);
}

/* An instruction's line is its address, a colon, white space with a tab, and its text. */
static void parse_listing(char *listing, uint64_t start, uint64_t end, struct instructions *out)
{
    for (char *line; (line = strsep(&listing, "\n"));) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        if (rest == line || *rest != ':' || rest[1 + strspn(rest + 1, " ")] != '\t' ||
            address < start || address >= end)
            continue;
        vector_push(out, (struct instruction){.address = address, .text = tidy(rest + 1)});
        start = address + 1;
    }
}

static struct error *disassemble_with(const struct objdump_settings *settings, int image_fd,
                                      uint64_t start, uint64_t end, struct instructions *out)
{
    OWNED_MEMORY char *from = string_format("--start-address=0x%" PRIx64, start);
    OWNED_MEMORY char *until = string_format("--stop-address=0x%" PRIx64, end);
    OWNED_MEMORY char *style = string_format("--disassembler-options=%s", settings->style ?: "");
    OWNED_VECTOR VECTOR(char *) argv = {0};
    char *words[] = {(char *)settings->program,
                     "-d",
                     "-z",
                     "--no-show-raw-insn",
                     from,
                     until,
                     settings->no_demangle ? NULL : "-C",
                     settings->style ? style : NULL,
                     "/dev/stdin"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (words[i])
            vector_push(&argv, words[i]);
    }
    vector_push(&argv, NULL);
    OWNED_MEMORY char *listing = NULL;
    TRY(run(argv.items, image_fd, &listing));
    parse_listing(listing, start, end, out);
    return out->count ? NULL
                      : error_new("%s shows no code at 0x%" PRIx64, settings->program, start);
}

static struct error *explain_none(const struct toolchain *toolchain, const struct error *failure)
{
    OWNED_MEMORY char *package =
        string_format(" or binutils-%s", toolchain ? toolchain->triplet : "");
    for (char *underscore; (underscore = strchr(package, '_'));)
        *underscore = '-';
    return error_new(
        "no objdump here disassembles it%s%s%s; install llvm%s, or name one with --objdump",
        failure ? " (" : "", failure ? failure->message : "", failure ? ")" : "",
        toolchain ? package : "");
}

struct error *objdump_disassemble(const struct objdump_settings *settings, struct image *image,
                                  uint64_t start, uint64_t end, struct instructions *out)
{
    OWNED_FD int fd = open_image(image);
    if (fd < 0)
        return error_errno("cannot copy the binary for objdump");
    if (settings->program)
        return disassemble_with(settings, fd, start, end, out);
    const struct toolchain *toolchain = toolchain_for(image->machine);
    OWNED_VECTOR program_list programs = candidates_for(toolchain);
    OWNED(error) struct error *failure = NULL;
    vector_each (program, &programs) {
        OWNED_MEMORY char *name = *program;
        struct objdump_settings attempt = {
            .program = name, .style = settings->style, .no_demangle = settings->no_demangle};
        OWNED(error)
        struct error *error = out->count ? NULL : disassemble_with(&attempt, fd, start, end, out);
        if (!failure && error && error->code != ENOENT)
            failure = MOVE(error);
    }
    return out->count ? NULL : explain_none(toolchain, failure);
}
