#include "process/vdso.h"

#include "os/proc.h"
#include "perf/proc_maps.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct copy {
    int32_t pid;
    struct image *image;
};

static void copy_if_vdso(void *context, const struct record *map)
{
    struct copy *copy = context;
    if (copy->image || strcmp(record_text(map), "[vdso]") != 0)
        return;
    SCOPED(buffer) struct buffer bytes = {0};
    if (proc_read_memory(copy->pid, map->map.start, map->map.size, &bytes) &&
        bytes.count == map->map.size)
        copy->image = image_from_bytes(buffer_span(&bytes));
}

struct image *vdso_of_process(int32_t pid)
{
    struct copy copy = {.pid = pid};
    proc_read_maps(pid, pid, copy_if_vdso, &copy);
    return copy.image;
}

/* A whole program: write a byte to descriptor 0, read one from it, and exit. */
#if defined(__aarch64__) || defined(__arm__)
enum { MACHINE = EM_ARM, FLAGS = EF_ARM_EABI_VER5 };
static const uint32_t code[] = {
    0xe1a0100d, 0xe3a02001,             /* mov r1, sp; mov r2, #1 */
    0xe3a00000, 0xe3a07004, 0xef000000, /* mov r0, #0; mov r7, #4; svc #0 */
    0xe3a00000, 0xe3a07003, 0xef000000, /* mov r0, #0; mov r7, #3; svc #0 */
    0xe3a07001, 0xef000000,             /* mov r7, #1; svc #0 */
};
#else
enum { MACHINE = EM_386, FLAGS = 0 };
static const uint8_t code[] = {
    0x31, 0xdb, 0x89, 0xe1,       /* xor %ebx,%ebx; mov %esp,%ecx */
    0x6a, 0x01, 0x5a,             /* push $1; pop %edx */
    0x6a, 0x04, 0x58, 0xcd, 0x80, /* push $4; pop %eax; int $0x80 */
    0x6a, 0x03, 0x58, 0xcd, 0x80, /* push $3; pop %eax; int $0x80 */
    0x6a, 0x01, 0x58, 0xcd, 0x80, /* push $1; pop %eax; int $0x80 */
};
#endif

static bool write_program(int fd)
{
    enum { BASE = 0x100000, HEADERS = sizeof(Elf32_Ehdr) + sizeof(Elf32_Phdr) };
    Elf32_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = MACHINE,
        .e_version = EV_CURRENT,
        .e_entry = BASE + HEADERS,
        .e_phoff = sizeof header,
        .e_flags = FLAGS,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf32_Phdr),
        .e_phnum = 1};
    Elf32_Phdr segment = {.p_type = PT_LOAD,
                          .p_vaddr = BASE,
                          .p_filesz = HEADERS + sizeof code,
                          .p_memsz = HEADERS + sizeof code,
                          .p_flags = PF_R | PF_X};
    return fd_write_all(fd, (struct span){(const void *)&header, sizeof header}) &&
           fd_write_all(fd, (struct span){(const void *)&segment, sizeof segment}) &&
           fd_write_all(fd, (struct span){(const void *)code, sizeof code});
}

static pid_t start_program(int program, int input)
{
    OWNED_MEMORY char *path = string_format("/proc/self/fd/%d", program);
    char name[] = "sonde-vdso", *arguments[] = {name, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    pid_t pid;
    int failure = posix_spawn(&pid, path, &actions, NULL, arguments, arguments + 1);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? 0 : pid;
}

struct image *vdso_for_32_bit_programs(void)
{
    OWNED_FD int program = memfd_create("sonde-vdso", MFD_CLOEXEC);
    int ends[2];
    if (program < 0 || !write_program(program) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    pid_t pid = start_program(program, ends[1]);
    close(ends[1]);
    char byte;
    bool is_running = pid && TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1;
    struct image *image = is_running ? vdso_of_process(pid) : NULL;
    /* Unlike close, this also holds against a copy of the descriptor in another child. */
    shutdown(ends[0], SHUT_RDWR);
    close(ends[0]);
    if (pid)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return image;
}
