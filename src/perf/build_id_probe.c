#include "perf/build_id_probe.h"

#include "base/file.h"
#include "perf/event.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

static int open_listener(bool wants_build_ids)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = true,
                                   .exclude_hv = true,
                                   .mmap = true,
                                   .mmap2 = true,
                                   .build_id = wants_build_ids};
    return event_open(&attr, 0, -1, -1, 0);
}

static void map_own_program(size_t page)
{
    OWNED_FD int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    void *code = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (code != MAP_FAILED)
        munmap(code, page);
}

/* The newest event hears first, and only that one has asked. */
static bool has_one_flag(struct span records)
{
    struct cursor cursor = cursor_over(records);
    uint16_t flags[2];
    for (size_t i = 0; i < ARRAY_COUNT(flags); i++) {
        cursor_u32(&cursor);
        flags[i] = cursor_u16(&cursor) & PERF_RECORD_MISC_MMAP_BUILD_ID;
        cursor_take(&cursor, cursor_u16(&cursor) - sizeof(struct perf_event_header));
    }
    return !cursor.failed && flags[0] && !flags[1];
}

bool build_ids_spare_others(void)
{
    OWNED_FD int plain = open_listener(false);
    OWNED_FD int asking = open_listener(true);
    size_t page = sysconf(_SC_PAGESIZE);
    struct perf_event_mmap_page *control =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, plain, 0);
    if (control == MAP_FAILED)
        return false;
    if (ioctl(asking, PERF_EVENT_IOC_SET_OUTPUT, plain) == 0)
        map_own_program(page);
    bool is_safe =
        has_one_flag((struct span){(const uint8_t *)control + page, MIN(control->data_head, page)});
    munmap(control, 2 * page);
    return is_safe;
}
