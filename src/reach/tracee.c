#include "reach/tracee.h"

#include "base/file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#if defined(__x86_64__)

/* These give the 64-bit layout for a 32-bit tracee too, unlike PTRACE_GETREGSET. */
#define PC_OFFSET offsetof(struct user_regs_struct, rip)
#define SP_OFFSET offsetof(struct user_regs_struct, rsp)

static bool read_register(pid_t tid, size_t offset, long *word)
{
    errno = 0;
    *word = ptrace(PTRACE_PEEKUSER, tid, offset, NULL);
    return errno == 0;
}

struct span trap_instruction(uint16_t machine)
{
    static const uint8_t int3[] = {0xcc};
    return (struct span){int3, machine == EM_X86_64 || machine == EM_386 ? sizeof int3 : 0};
}

bool tracee_trap_address(pid_t tid, const siginfo_t *info, uint64_t *address)
{
    long pc;
    if (info->si_code != SI_KERNEL || !read_register(tid, PC_OFFSET, &pc))
        return false;
    *address = pc - 1;
    return true;
}

bool tracee_set_pc(pid_t tid, uint64_t address)
{
    return ptrace(PTRACE_POKEUSER, tid, PC_OFFSET, address) == 0;
}

bool tracee_return(pid_t tid, int memory_fd, size_t word_size)
{
    long sp;
    uint64_t caller = 0;
    return read_register(tid, SP_OFFSET, &sp) &&
           pread(memory_fd, &caller, word_size, sp) == (ssize_t)word_size &&
           ptrace(PTRACE_POKEUSER, tid, SP_OFFSET, sp + word_size) == 0 &&
           tracee_set_pc(tid, caller);
}

#elif defined(__aarch64__)

struct span trap_instruction(uint16_t machine)
{
    static const uint8_t brk[] = {0x00, 0x00, 0x20, 0xd4};
    return (struct span){brk, machine == EM_AARCH64 ? sizeof brk : 0};
}

bool tracee_trap_address(pid_t tid, const siginfo_t *info, uint64_t *address)
{
    (void)tid;
    *address = (uintptr_t)info->si_addr;
    return info->si_code == TRAP_BRKPT;
}

/* The pc stays on a brk instruction. */
bool tracee_set_pc(pid_t tid, uint64_t address)
{
    (void)tid;
    (void)address;
    return true;
}

bool tracee_return(pid_t tid, int memory_fd, size_t word_size)
{
    enum { LINK_REGISTER = 30 };
    (void)memory_fd;
    (void)word_size;
    struct user_regs_struct registers;
    struct iovec where = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &where) < 0)
        return false;
    registers.pc = registers.regs[LINK_REGISTER];
    return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &where) == 0;
}

#else

struct span trap_instruction(uint16_t machine)
{
    (void)machine;
    return (struct span){0};
}

bool tracee_trap_address(pid_t tid, const siginfo_t *info, uint64_t *address)
{
    (void)tid;
    (void)info;
    (void)address;
    return false;
}

bool tracee_set_pc(pid_t tid, uint64_t address)
{
    (void)tid;
    (void)address;
    return false;
}

bool tracee_return(pid_t tid, int memory_fd, size_t word_size)
{
    (void)tid;
    (void)memory_fd;
    (void)word_size;
    return false;
}

#endif

int tracee_open_memory(pid_t tid)
{
    OWNED_MEMORY char *path = string_format("/proc/%d/mem", tid);
    return open(path, O_RDWR | O_CLOEXEC);
}

uint64_t tracee_status_number(pid_t tid, const char *field, int base)
{
    OWNED_MEMORY char *status = file_read_text("/proc/%d/status", tid);
    OWNED_MEMORY char *label = string_format("\n%s:", field);
    const char *found = status ? strstr(status, label) : NULL;
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

void tracee_unblock(pid_t tid, int signal)
{
    uint64_t blocked;
    if (ptrace(PTRACE_GETSIGMASK, tid, sizeof blocked, &blocked) < 0)
        return;
    blocked &= ~(UINT64_C(1) << (signal - 1));
    ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked);
}

bool tracee_has_pending_trap(pid_t tid)
{
    uint64_t deliverable =
        tracee_status_number(tid, "SigPnd", 16) & ~tracee_status_number(tid, "SigBlk", 16);
    return deliverable >> (SIGTRAP - 1) & 1;
}
