/* Spends its time in BPF filters of its own socket, one for each argument, which names it. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LENGTH = 2000, CPU_TIME = CLOCKS_PER_SEC / 10, CANNOT_LOAD = 77 };

/* It drops every packet, so the socket never fills. */
static int load(const char *name)
{
    static struct bpf_insn code[LENGTH];
    code[0] = (struct bpf_insn){.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = BPF_REG_1};
    for (int i = 1; i < LENGTH - 2; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 12345};
    code[LENGTH - 2] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K};
    code[LENGTH - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = LENGTH;
    attr.license = (uintptr_t) "GPL";
    snprintf(attr.prog_name, sizeof attr.prog_name, "%s", name);
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
}

static void send_packets(int socket)
{
    for (clock_t end = clock() + CPU_TIME; clock() < end;)
        for (int i = 0; i < 100; i++)
            send(socket, "x", 1, 0);
}

/* After --exec it loads a filter, and runs the rest of its arguments with the socket as 9. */
int main(int count, char **arguments)
{
    enum { INHERITED_SOCKET = 9 };
    if (count == 1)
        send_packets(INHERITED_SOCKET);
    for (int i = 1; i < count; i++) {
        int pair[2], program = load(arguments[i]);
        if (program < 0 || socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) < 0 ||
            setsockopt(pair[1], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof program) < 0)
            return CANNOT_LOAD;
        if (i + 2 < count && strcmp(arguments[i + 1], "--exec") == 0) {
            dup2(pair[0], INHERITED_SOCKET);
            return execv(arguments[i + 2], arguments + i + 2);
        }
        send_packets(pair[0]);
        close(program);
        close(pair[0]);
        close(pair[1]);
    }
    return 0;
}
