#include "inprocess/sampler_event.h"

#include "inprocess/thread_timer.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/auxv.h>
#include <sys/mman.h>

void *sampler_event_start(uint64_t interval_ns)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = interval_ns,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    int fd = syscall(SYS_perf_event_open, &attr, 0L, -1L, -1L, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return NULL;
    sonde_thread_timer_expect_fd(fd);
    /* A mapping keeps the event open, and the program can neither see nor close it. */
    void *page = MAP_FAILED;
    if (fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, current_tid()}) == 0 &&
        fcntl(fd, F_SETSIG, DEFAULT_SAMPLING_SIGNAL) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0)
        page = mmap(NULL, getauxval(AT_PAGESZ), PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    return page == MAP_FAILED ? NULL : page;
}

void sampler_event_stop(void *event)
{
    if (event)
        munmap(event, getauxval(AT_PAGESZ));
}
