#pragma once

#include <sys/stat.h>
#include <unistd.h>

/**
 * Stay until the recorder has caught up, however loaded the machine is: until sonde.data has grown
 * twice. It grows only with samples, so this keeps the CPU a little busy.
 */
static inline void wait_for_recorder(void)
{
    struct stat status;
    off_t size = -1;
    for (int changes = 0; changes < 3 && stat("sonde.data", &status) == 0; usleep(20000)) {
        changes += status.st_size != size;
        size = status.st_size;
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    }
}
