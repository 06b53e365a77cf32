/*
 * Which pages the signal handler may read. A frame can be half linked, so any pointer can be wild.
 * To ask the kernel is slow, and a seccomp filter that was installed unseen can forbid it. So the
 * pages in which Python keeps its objects are known beforehand.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SAMPLER_PAGE_BYTES = 4096 };

/** Before Python starts: note the loaded objects and the heap, and follow Python's arenas. */
void sampler_pages_begin(void);
/* These are async-signal-safe, and take a page's number. */
bool sampler_page_is_known(uintptr_t page);
/** By a system call. */
bool sampler_page_probe(uintptr_t page);
