/* It says "ready". Then for each number on its input it makes so many page faults, and says so. */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

KEPT static void touch(volatile char *page)
{
    *page = 1;
}

int main(void)
{
    long size = sysconf(_SC_PAGESIZE);
    char line[32];
    for (puts("ready"), fflush(stdout); fgets(line, sizeof line, stdin); fflush(stdout)) {
        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
            touch(page);
            munmap(page, size);
        }
        puts("done");
    }
    return 0;
}
