/* A library for scenes.c, or a program of its own. NAME and FRAME_BYTES tell its builds apart. */
#include "spin.h"

#ifndef NAME
#define NAME in_plugin
#endif
#ifndef FRAME_BYTES
#define FRAME_BYTES 64
#endif

KEPT static void NAME(void (*callback)(void))
{
    char frame[FRAME_BYTES] = {0};
    __asm__ volatile("" : : "r"(frame) : "memory");
    spin_here(0.02);
    if (callback)
        callback();
    STAY();
}

/* It has the same address in every build. */
KEPT __attribute__((aligned(1024))) void plugin_entry(void (*callback)(void))
{
    NAME(callback);
    STAY();
}

int main(void)
{
    plugin_entry(NULL);
    return 0;
}
