#include "engine/bpf_waits.h"

#include "base/map.h"
#include "os/proc.h"
#include "os/time_namespace.h"
#include "perf/event.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef SONDE_BPF
#include <waits.skel.h>
#endif

struct bpf_waits {
    struct perf_event_attr outputs[OUTPUT_COUNT];
    struct wait_settings shared;
    int settings_fd, threads_fd, outputs_fd, leave_fd;
    id_list links, output_fds;
    struct map outputs_by_id; /* plus one */
    struct switch_log log;
    bool misses_threads;
};

/* False on failure. */
static bool use_map(enum bpf_cmd command, int map_fd, uint32_t key, void *value, uint64_t flags)
{
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.map_fd = map_fd;
    attr.key = (uintptr_t)&key;
    attr.value = (uintptr_t)value;
    attr.flags = flags;
    return syscall(SYS_bpf, command, &attr, sizeof attr) == 0;
}

static void close_all(id_list *fds)
{
    vector_each (fd, fds)
        close(*fd);
    vector_free(fds);
}

#ifdef SONDE_BPF
/* @p name is NULL for a program that was loaded for its tracepoint. */
static bool hook(struct bpf_waits *waits, const char *name, struct bpf_prog_desc program)
{
    int fd = skel_raw_tracepoint_open(name, program.prog_fd);
    if (fd >= 0)
        vector_push(&waits->links, fd);
    return fd >= 0;
}

static void hook_interrupts(struct bpf_waits *waits, const struct waits_bpf *skeleton)
{
    /* Each CPU has only some of them. */
    static const char *const pairs[][2] = {
        {"irq_handler_entry", "irq_handler_exit"},
        {"hrtimer_expire_entry", "hrtimer_expire_exit"},
        {"irq_work_entry", "irq_work_exit"},
        {"call_function_single_entry", "call_function_single_exit"},
        {"ipi_entry", "ipi_exit"}};
    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++)
        if (hook(waits, pairs[i][1], skeleton->progs.sonde_irq_end))
            hook(waits, pairs[i][0], skeleton->progs.sonde_irq);
}

static bool hook_all(struct bpf_waits *waits, const struct waits_bpf *skeleton)
{
    waits->shared.can_choose_late = hook(waits, "sched_exit_tp", skeleton->progs.sonde_arrive);
    hook_interrupts(waits, skeleton);
    return use_map(BPF_MAP_UPDATE_ELEM, skeleton->maps.settings_map.map_fd, 0, &waits->shared, 0) &&
           hook(waits, "softirq_exit", skeleton->progs.sonde_soft_end) &&
           hook(waits, "softirq_entry", skeleton->progs.sonde_soft) &&
           hook(waits, "softirq_raise", skeleton->progs.sonde_raise) &&
           hook(waits, "sched_process_exit", skeleton->progs.sonde_exit) &&
           hook(waits, "sched_process_exec", skeleton->progs.sonde_exec) &&
           hook(waits, NULL, skeleton->progs.sonde_fork) &&
           hook(waits, NULL, skeleton->progs.sonde_switch) &&
           hook(waits, NULL, skeleton->progs.sonde_waking);
}

static bool map_logs(struct switch_log *log, int fd)
{
    void *cpus = mmap(NULL, log->cpu_count * sizeof *log->cpus, PROT_READ, MAP_SHARED, fd, 0);
    log->cpus = cpus == MAP_FAILED ? NULL : cpus;
    return log->cpus;
}

static bool load_programs(struct bpf_waits *waits)
{
    struct cpus possible;
    if (error_discard(cpus_read("possible", &possible)))
        return false;
    struct waits_bpf *skeleton = waits_bpf__open();
    if (!skeleton)
        return false;
    for (int cpu = -1; (cpu = cpus_next(&possible, cpu)) >= 0;)
        waits->log.cpu_count = cpu + 1;
    skeleton->maps.outputs.max_entries = waits->log.cpu_count * OUTPUT_COUNT;
    skeleton->maps.switch_logs.max_entries = waits->log.cpu_count;
    bool is_loaded = waits_bpf__load(skeleton) == 0 &&
                     map_logs(&waits->log, skeleton->maps.switch_logs.map_fd) &&
                     hook_all(waits, skeleton);
    if (is_loaded) {
        waits->settings_fd = fd_move(&skeleton->maps.settings_map.map_fd);
        waits->threads_fd = fd_move(&skeleton->maps.threads.map_fd);
        waits->outputs_fd = fd_move(&skeleton->maps.outputs.map_fd);
        waits->leave_fd = fd_move(&skeleton->progs.sonde_leave.prog_fd);
    }
    waits_bpf__destroy(skeleton);
    return is_loaded;
}
#else
static bool load_programs(struct bpf_waits *waits)
{
    (void)waits;
    return false;
}
#endif

static void describe_outputs(struct bpf_waits *waits, struct perf_event_attr attr)
{
    attr.config = PERF_COUNT_SW_BPF_OUTPUT;
    attr.sample_type = (attr.sample_type | PERF_SAMPLE_RAW) & ~(uint64_t)PERF_SAMPLE_PERIOD;
    attr.size = sizeof attr;
    waits->outputs[OUTPUT_FULL_COPY] = attr;
    attr.sample_stack_user = MIN(attr.sample_stack_user, WAIT_SHORT_COPY_BYTES);
    waits->outputs[OUTPUT_SHORT_COPY] = attr;
    attr.sample_type = RING_SAMPLE_FIELDS | PERF_SAMPLE_RAW;
    attr.sample_regs_user = attr.sample_stack_user = 0;
    waits->outputs[OUTPUT_NO_STACK] = attr;
}

struct bpf_waits *bpf_waits_create(const struct bpf_waits_settings *settings)
{
    struct bpf_waits *waits = NEW(struct bpf_waits);
    waits->shared = (struct wait_settings){.sample_cost_ns = settings->sample_cost_ns,
                                           .long_ns = settings->long_ns,
                                           .long_cost_ns = settings->long_cost_ns,
                                           .pid_namespace = settings->pid_namespace,
                                           .inherits = settings->inherits,
                                           .targets_can_leave = settings->targets_can_leave,
                                           .newborn.is_target = true};
    waits->settings_fd = waits->threads_fd = waits->outputs_fd = -1;
    waits->leave_fd = -1;
    describe_outputs(waits, settings->samples);
    if (load_programs(waits))
        return waits;
    bpf_waits_destroy(waits);
    return NULL;
}

void bpf_waits_destroy(struct bpf_waits *waits)
{
    if (!waits)
        return;
    close_all(&waits->links);
    close_all(&waits->output_fds);
    fd_cleanup(&waits->settings_fd);
    fd_cleanup(&waits->threads_fd);
    fd_cleanup(&waits->outputs_fd);
    fd_cleanup(&waits->leave_fd);
    if (waits->log.cpus)
        munmap((void *)waits->log.cpus, waits->log.cpu_count * sizeof *waits->log.cpus);
    switch_log_deinit(&waits->log);
    map_deinit(&waits->outputs_by_id);
    free(waits);
}

bool bpf_waits_chooses_late(const struct bpf_waits *waits)
{
    return waits->shared.can_choose_late;
}

void bpf_waits_attach(const struct bpf_waits *waits, int event_fd)
{
    ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, waits->leave_fd);
}

void bpf_waits_add_thread(struct bpf_waits *waits, int32_t tid, bool may_be_blocked)
{
    struct wait_thread thread = {.left_ns = may_be_blocked ? perf_clock_ns(CLOCK_MONOTONIC) : 0,
                                 .site = 1,
                                 .is_target = true};
    waits->misses_threads |=
        !use_map(BPF_MAP_UPDATE_ELEM, waits->threads_fd, tid, &thread, BPF_NOEXIST) &&
        errno != EEXIST;
}

bool bpf_waits_read_debts(const struct bpf_waits *waits, int32_t tid, struct wait_debts *out)
{
    struct wait_thread thread = {0};
    if (!use_map(BPF_MAP_LOOKUP_ELEM, waits->threads_fd, tid, &thread, 0))
        return false;
    wait_debts_list(&thread, out);
    return true;
}

void bpf_waits_set_cost(struct bpf_waits *waits, uint64_t sample_cost_ns)
{
    if (waits->shared.sample_cost_ns == sample_cost_ns)
        return;
    waits->shared.sample_cost_ns = sample_cost_ns;
    use_map(BPF_MAP_UPDATE_ELEM, waits->settings_fd, 0, &waits->shared, 0);
}

bool bpf_waits_can_follow_descent(const struct bpf_waits *waits)
{
    return !waits->shared.pid_namespace;
}

void bpf_waits_take_over(struct bpf_waits *waits, bool logs_switches, bool knows_targets)
{
    waits->shared.logs_switches = logs_switches;
    waits->shared.knows_targets = knows_targets;
    use_map(BPF_MAP_UPDATE_ELEM, waits->settings_fd, 0, &waits->shared, 0);
}

struct switch_log *bpf_waits_log(struct bpf_waits *waits)
{
    return &waits->log;
}

bool bpf_waits_misses_threads(const struct bpf_waits *waits)
{
    return waits->misses_threads;
}

static void open_output(struct bpf_waits *waits, struct rings *rings, int cpu,
                        enum wait_output output)
{
    int fd = event_open(&waits->outputs[output], -1, cpu, -1, 0);
    uint64_t id;
    if (fd < 0)
        return;
    vector_push(&waits->output_fds, fd);
    enum ring_use use = output == OUTPUT_NO_STACK ? RING_FOR_SWITCHES : RING_FOR_SAMPLES;
    if (ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0 || error_discard(rings_attach(rings, fd, cpu, use)))
        return;
    map_set(&waits->outputs_by_id, id, output + 1);
    use_map(BPF_MAP_UPDATE_ELEM, waits->outputs_fd, cpu * OUTPUT_COUNT + output, &fd, BPF_ANY);
}

void bpf_waits_cover_cpus(struct bpf_waits *waits, struct rings *rings)
{
    struct wait_settings now = {0};
    struct cpus online;
    use_map(BPF_MAP_LOOKUP_ELEM, waits->settings_fd, 0, &now, 0);
    waits->misses_threads |= now.lacks_room;
    if ((waits->output_fds.count && !now.lacks_output) ||
        error_discard(cpus_read("online", &online)))
        return;
    id_list old = waits->output_fds;
    waits->output_fds = (id_list){0};
    for (int cpu = -1; (cpu = cpus_next(&online, cpu)) >= 0;)
        for (enum wait_output output = 0; output < OUTPUT_COUNT; output++)
            open_output(waits, rings, cpu, output);
    close_all(&old);
    use_map(BPF_MAP_UPDATE_ELEM, waits->settings_fd, 0, &waits->shared, 0);
}

bool bpf_waits_parse(const struct bpf_waits *waits, uint64_t id, struct span raw,
                     struct record *record, union wait_data *data)
{
    size_t output = map_get(&waits->outputs_by_id, id);
    if (!output || !record_parse(&waits->outputs[output - 1], raw, record))
        return false;
    struct span bytes = record->parts[PART_RAW];
    *data = (union wait_data){0};
    if (bytes.size)
        memcpy(data, bytes.bytes, MIN(bytes.size, sizeof *data));
    record->parts[PART_RAW] = (struct span){0};
    return true;
}
