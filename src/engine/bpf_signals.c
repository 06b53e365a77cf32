#include "engine/bpf_signals.h"

#include "elf/exports.h"
#include "engine/bpf/signals.h"
#include "inprocess/sampler_roster.h"
#include "inprocess/seccomp_count.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#ifdef SONDE_BPF
#include <signals.skel.h>
#endif

/* The kernel's own dev_t is laid out otherwise than stat()'s. */
enum { KERNEL_MINOR_BITS = 20 };

struct bpf_signals {
    int program_fd;
    int next_program_map_fd; /* the kernel empties it when this is closed */
};

#ifdef SONDE_BPF
static struct bpf_signals *load_program(const struct signals_settings *settings,
                                        int next_program_fd)
{
    struct signals_bpf *skeleton = signals_bpf__open_and_load();
    if (!skeleton)
        return NULL;
    struct bpf_signals *signals = NULL;
    uint32_t key = 0;
    int *next_map_fd = &skeleton->maps.next_program.map_fd;
    if (skel_map_update_elem(skeleton->maps.settings_map.map_fd, &key, settings, BPF_ANY) == 0 &&
        (next_program_fd < 0 ||
         skel_map_update_elem(*next_map_fd, &key, &next_program_fd, BPF_ANY) == 0)) {
        signals = NEW(struct bpf_signals);
        signals->program_fd = fd_move(&skeleton->progs.sonde_signal.prog_fd);
        signals->next_program_map_fd = fd_move(next_map_fd);
    }
    signals_bpf__destroy(skeleton);
    return signals;
}
#else
static struct bpf_signals *load_program(const struct signals_settings *settings,
                                        int next_program_fd)
{
    (void)settings;
    (void)next_program_fd;
    return NULL;
}
#endif

struct bpf_signals *bpf_signals_create(const char *library_path, uint32_t roster_key,
                                       int next_program_fd)
{
    OWNED(image) struct image *library = NULL;
    struct stat namespace;
    if (error_discard(image_open(library_path, &library)) ||
        stat("/proc/self/ns/pid", &namespace) < 0)
        return NULL;
    struct signals_settings settings = {
        .roster_distance = image_find_export(library, SAMPLER_ROSTER_SYMBOL) -
                           image_find_export(library, SAMPLER_HANDLER_SYMBOL),
        .namespace_device =
            (uint64_t)major(namespace.st_dev) << KERNEL_MINOR_BITS | minor(namespace.st_dev),
        .namespace_inode = namespace.st_ino,
        .roster_entries = SAMPLER_ROSTER_ENTRIES,
        .roster_key = roster_key,
        .harmless_filters = seccomp_count_filters(),
        .signal_value = RECORDER_SIGNAL_VALUE};
    return load_program(&settings, next_program_fd);
}

void bpf_signals_destroy(struct bpf_signals *signals)
{
    if (!signals)
        return;
    close(signals->program_fd);
    close(signals->next_program_map_fd);
    free(signals);
}

bool bpf_signals_attach(const struct bpf_signals *signals, int event_fd)
{
    return ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, signals->program_fd) == 0;
}
