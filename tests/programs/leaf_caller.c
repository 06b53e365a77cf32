/*
 * Spins in the function of leaf_library.c:
 *   leaf_caller map FILE FILE_OFFSET SIZE OFFSET_OF_FUNCTION   maps a part of a file as code
 *   leaf_caller unlink LIBRARY FUNCTION [REPLACEMENT]   deletes itself, and deletes or replaces
 * that
 */
#include "recorder.h"
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static KEPT void call_leaf(void (*leaf)(long))
{
    while (thread_seconds() < 0.2)
        leaf(200000);
}

int main(int count, char **words)
{
    if (count == 6 && strcmp(words[1], "map") == 0) {
        char *code = mmap(NULL, strtol(words[4], NULL, 0), PROT_READ | PROT_EXEC, MAP_PRIVATE,
                          open(words[2], O_RDONLY), strtol(words[3], NULL, 0));
        call_leaf((void (*)(long))(code + strtol(words[5], NULL, 0)));
        return 0;
    }
    void *leaf = count > 3 ? dlsym(dlopen(words[2], RTLD_NOW), words[3]) : NULL;
    if (!leaf || unlink(words[0]) || (count > 4 ? rename(words[4], words[2]) : unlink(words[2])))
        return 1;
    call_leaf((void (*)(long))leaf);
    /* What is left of the files goes with the process. */
    wait_for_recorder();
    return 0;
}
