/* Whether the target of an x86-64 call returns. If not, what follows the call is other code. */
#pragma once

#include "base/map.h"
#include "binary/binary.h"

#include <pthread.h>

enum x86_callee { X86_NEVER_RETURNS = 1, X86_MAY_RETURN, X86_RETURNS };

/** Any thread may ask. */
struct x86_callees {
    struct binary *binary;
    pthread_mutex_t lock;
    struct map known;
};

enum x86_callee x86_callees_judge(struct x86_callees *callees, uint64_t target);
