/* A sample that is taken within the kernel's tick stands for what the tick interrupted. */
#pragma once

#include "base/map.h"
#include "pipeline/kernel_symbols.h"

/** Zero is empty. */
struct ticks {
    struct map is_entry_by_address; /* plus one */
};

/** Take the interrupt's frames off the @p sample, if the one by which it entered can be found. */
void ticks_leave_interrupt(struct ticks *ticks, struct kernel_symbols *kernel,
                           struct record *sample);
void ticks_deinit(struct ticks *ticks);
