/*
 * How a recorder attaches to a process that has the heap's library: it finds this in the library's
 * data, and writes to it through /proc/PID/mem. So the kernel decides who may, and a process that
 * nobody records has no thread, signal, file or system call for it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The number of harmless seccomp filters, for a process that starts without a recorder. */
#define HEAP_FILTERS_VARIABLE "SONDE_HEAP_SECCOMP_FILTERS"
#define HEAP_DOOR_MAGIC "sonde heap door"

/* A thread looks at the door whenever it has allocated so many bytes. */
enum { HEAP_STRIDE = 64 << 10 };

enum heap_door_state { DOOR_SHUT, DOOR_OPEN, DOOR_SANITIZER, DOOR_SIGNAL_ENGINE };

struct heap_door {
    _Alignas(16) char magic[16];
    char version[32]; /* SAMPLER_MAGIC */
    uint32_t word_size;
    uint32_t state;
    char channel_name[64]; /* of the latest recorder, as in SAMPLER_VARIABLE */
    int32_t invited_pid;
    atomic_uint knocks; /* a recorder adds one, once it has written the two before */
};
