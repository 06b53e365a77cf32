/* Changes what a loaded object has bound a function's name to. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct rebinding {
    const char *name;
    void *from, *to; /* it is left out if the former is NULL */
};

bool heap_object_holds(const struct dl_phdr_info *object, const void *address);
/** Change each reference that is bound to `from`, or that is yet to be bound by a first call. */
void heap_rebind(const struct dl_phdr_info *object, const struct rebinding *rebindings,
                 size_t count);
