#include "binary/bpf_programs.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

enum { MAX_FUNCTIONS = 256 }; /* the verifier's limit */

/* The kernel takes an attribute that is cut short, and refuses one with stray bytes. */
#define CALL_BPF(command, attr, last_field)                                                        \
    syscall(SYS_bpf, command, attr,                                                                \
            offsetof(union bpf_attr, last_field) + sizeof((attr)->last_field))

static void add_program(struct ksymbols *functions, uint32_t id)
{
    union bpf_attr by_id = {.prog_id = id};
    OWNED_FD int fd = (int)CALL_BPF(BPF_PROG_GET_FD_BY_ID, &by_id, prog_id);
    uint64_t starts[MAX_FUNCTIONS] = {0};
    uint32_t sizes[MAX_FUNCTIONS] = {0};
    uint8_t tags[MAX_FUNCTIONS][BPF_TAG_SIZE] = {0};
    struct bpf_prog_info info;
    memset(&info, 0, sizeof info);
    info.nr_jited_ksyms = info.nr_jited_func_lens = info.nr_prog_tags = MAX_FUNCTIONS;
    info.jited_ksyms = (uintptr_t)starts;
    info.jited_func_lens = (uintptr_t)sizes;
    info.prog_tags = (uintptr_t)tags;
    union bpf_attr query = {
        .info = {.bpf_fd = fd, .info_len = sizeof info, .info = (uintptr_t)&info}};
    if (fd < 0 || CALL_BPF(BPF_OBJ_GET_INFO_BY_FD, &query, info.info) < 0)
        return;
    for (size_t i = 0; i < MAX_FUNCTIONS && starts[i] && sizes[i]; i++) {
        char tag[2 * BPF_TAG_SIZE + 1];
        text_hex((struct span){.bytes = tags[i], .size = BPF_TAG_SIZE}, tag);
        const char *name = i ? "" : info.name;
        ksymbols_add(functions, (struct ksymbol){.start = starts[i],
                                                 .size = sizes[i],
                                                 .name = string_format(BPF_PROGRAM_PREFIX "%s%s%s",
                                                                       tag, *name ? "_" : "", name),
                                                 .is_bpf = true});
    }
}

bool bpf_programs_update(struct bpf_programs *programs)
{
    for (;;) {
        union bpf_attr attr = {.start_id = programs->last_id};
        if (CALL_BPF(BPF_PROG_GET_NEXT_ID, &attr, next_id) < 0)
            return errno == ENOENT;
        programs->last_id = attr.next_id;
        add_program(&programs->functions, attr.next_id);
    }
}

void bpf_programs_deinit(struct bpf_programs *programs)
{
    ksymbols_deinit(&programs->functions);
}
