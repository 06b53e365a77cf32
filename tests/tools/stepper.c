/*
 * Runs an x86-64 program one instruction at a time, and keeps the true call stack by watching its
 * calls. At every instruction it unwinds, by both paths, and compares. It prints counts as JSON.
 *
 *     stepper all|marked PROGRAM [ARGUMENT...]
 *
 * With `marked`, it steps only from each SIGUSR2 that the program raises to the next.
 */
#include "base/map.h"
#include "binary/store.h"
#include "perf/proc_maps.h"
#include "unwind/unwind.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#ifdef __x86_64__

enum { MAX_REPORTS = 20 };

struct call {
    uint64_t pc, slot; /* it has returned once the stack pointer is above the slot */
};

static pid_t child;
static struct binary_store *store;
static struct maps maps;
static struct sites sites;
static VECTOR(struct call) calls;
static uint64_t stops[STOP_COUNT], wrong, disagreements;
static struct map cut_sites;

static void add_mapping(void *context __attribute__((unused)), const struct record *map)
{
    struct binary_query query = {record_text(map), .start = map->map.start, .size = map->map.size,
                                 .live_pid = child, .word_size = sizeof(void *)};
    maps_insert(&maps, mapping_create(binary_store_find(store, &query), map->map.start,
                                      map->map.size, map->map.file_offset));
}

static bool is_site_at(uint32_t id, uint64_t pc)
{
    const struct site *site = sites_get(&sites, id);
    const struct mapping *mapping = maps_find(&maps, pc - site->is_call);
    return mapping && mapping->binary == site->binary &&
           site->address + site->is_call == pc + mapping->bias;
}

static void report(const char *what, const struct unwound *unwound, size_t frame, enum stop stop)
{
    const struct site *site = sites_get(&sites, unwound->sites.items[frame]);
    const struct symbol *symbol = binary_find_symbol(site->binary, site->address);
    fprintf(stderr, "%s (%s) after frame %zu: %s 0x%" PRIx64 " %s\n", what, stop_name(stop), frame,
            site->binary->path, site->address, symbol ? symbol->name : "");
}

/* Calls made while the program ran freely are unknown, so @p is_whole is false then. */
static void judge(const struct unwound *unwound, enum stop stop, bool is_whole)
{
    size_t right = 1;
    while (right < unwound->sites.count && right <= calls.count &&
           is_site_at(unwound->sites.items[right], calls.items[calls.count - right].pc))
        right++;
    bool has_extra = right < unwound->sites.count && (is_whole || right <= calls.count);
    if (has_extra || (stop == STOP_ROOT && right <= calls.count)) {
        if (wrong++ < MAX_REPORTS)
            report("wrong", unwound, right - 1, stop);
    } else if (stop != STOP_ROOT &&
               !map_get(&cut_sites, unwound->sites.items[unwound->sites.count - 1])) {
        map_set(&cut_sites, unwound->sites.items[unwound->sites.count - 1], true);
        report("cut", unwound, unwound->sites.count - 1, stop);
    }
}

static void check(const struct user_regs_struct *r, struct span stack, bool is_whole)
{
    static struct unwound fast, complete;
    struct unwind_input input = {
        &arch_x86_64,
        &maps,
        {{r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9, r->r10,
          r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
         (1 << 17) - 1},
        {r->rsp, stack}};
    unwind(&sites, &input, &fast);
    stops[fast.stop]++;
    unwind_completely(&sites, &input, &complete);
    disagreements += !unwound_equals(&fast, &complete);
    if (fast.sites.count)
        judge(&fast, fast.stop, is_whole);
}

static void follow(const struct user_regs_struct *before, const struct user_regs_struct *now,
                   uint64_t top, bool entered_handler)
{
    while (calls.count && calls.items[calls.count - 1].slot < now->rsp)
        calls.count--;
    if (entered_handler)
        vector_push(&calls, (struct call){before->rip, before->rsp - 1});
    if (entered_handler || (now->rsp == before->rsp - 8 && top - before->rip - 1 < 15 &&
                            (top != now->rip || top == before->rip + 5)))
        vector_push(&calls, (struct call){top, now->rsp});
}

/* Returns the status with which the program ended. */
static int trace(bool is_whole)
{
    static uint8_t copy[65528];
    struct user_regs_struct before = {0}, now;
    bool is_free = !is_whole;
    int status, delivered = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        int signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        ptrace(PTRACE_GETREGS, child, 0, &now);
        if (signal == SIGUSR2) {
            is_free = !is_free;
            calls.count = signal = 0;
        }
        if (!before.rip || WSTOPSIG(status) == SIGUSR2 || (int64_t)now.orig_rax >= 0)
            proc_read_maps(child, child, add_mapping, NULL);
        ssize_t size = process_vm_readv(child, &(struct iovec){copy, sizeof copy}, 1,
                                        &(struct iovec){(void *)now.rsp, sizeof copy}, 1, 0);
        struct cursor top = {copy, MAX(size, 0)};
        if (!is_free && !signal) {
            follow(&before, &now, cursor_u64(&top), delivered);
            check(&now, (struct span){copy, MAX(size, 0)}, is_whole);
        }
        before = now;
        delivered = signal;
        ptrace(is_free ? PTRACE_CONT : PTRACE_SINGLESTEP, child, 0, signal);
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    /* On one CPU, no step has to wake another. */
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[2], argv + 2);
        _exit(127);
    }
    store = binary_store_create(&(struct binary_store_settings){0});
    int status = trace(strcmp(argv[1], "all") == 0);
    printf("{\"wrong\": %" PRIu64 ", \"disagreements\": %" PRIu64 ", \"stops\": {", wrong,
           disagreements);
    for (enum stop stop = 0; stop < STOP_COUNT; stop++)
        printf("%s\"%s\": %" PRIu64, stop ? ", " : "", stop_name(stop), stops[stop]);
    puts("}}");
    return status != 0;
}

#else

int main(void)
{
    fputs("stepper follows x86-64 programs only\n", stderr);
    return 1;
}

#endif
