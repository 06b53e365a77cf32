/* The static probes that <sys/sdt.h> leaves in a file's notes. */
#pragma once

#include "elf/image.h"

/** One place of a probe. Its strings are the image's. */
struct usdt_site {
    const char *provider, *name;
    const char *arguments; /* as in "-4@%edi 8@16(%rsp)" */
    uint64_t address;
    uint64_t semaphore; /* the address of a counter that tells the program of a tracer, or 0 */
};

typedef VECTOR(struct usdt_site) usdt_sites;

/** The caller frees the vector. */
usdt_sites usdt_list(struct image *image);
