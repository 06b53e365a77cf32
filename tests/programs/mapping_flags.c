/*
 * A recorder that asks for no build ids. It prints what its record of a mapping claims to hold:
 * first as the machine is, and then beside an event of its own that does ask.
 */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static char *listen_to_mappings(int wants_build_ids)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .mmap = 1,
                                   .mmap2 = 1,
                                   .build_id = wants_build_ids};
    int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    return mmap(NULL, 2 * getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void map_and_tell(char *ring)
{
    const struct perf_event_header *next =
        (void *)(ring + getpagesize() + ((struct perf_event_mmap_page *)ring)->data_head);
    void *code =
        mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    if (code != MAP_FAILED && next->type == PERF_RECORD_MMAP2)
        puts(next->misc & PERF_RECORD_MISC_MMAP_BUILD_ID ? "build-id" : "inode");
}

int main(void)
{
    char *ring = listen_to_mappings(0);
    map_and_tell(ring);
    listen_to_mappings(1);
    map_and_tell(ring);
    return 0;
}
