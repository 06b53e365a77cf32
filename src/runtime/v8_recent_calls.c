#include "runtime/v8_recent_calls.h"

#include "base/hash.h"
#include "runtime/v8_functions.h"

enum { SLOT_COUNT = 4096, MAX_FRAMES = 4 };

struct v8_recent_call {
    struct v8_call_key key;
    uint64_t expiry_ns;
    struct {
        managed_function_id function; /* 0 after the last */
        uint32_t line;
    } frames[MAX_FRAMES];
};

static struct v8_recent_call *slot_of(const struct v8_recent_calls *calls, struct v8_call_key key)
{
    return &calls->slots[hash_mix(hash_mix(key.code ^ key.offset) ^ key.function) % SLOT_COUNT];
}

bool v8_recent_calls_replay(const struct v8_recent_calls *calls, struct v8_call_key key,
                            struct mixed_walk *mixed)
{
    const struct v8_recent_call *call = calls->slots ? slot_of(calls, key) : NULL;
    if (!call || call->expiry_ns <= mixed->time_ns || memcmp(&call->key, &key, sizeof key) != 0)
        return false;
    for (size_t i = 0; i < MAX_FRAMES && call->frames[i].function; i++) {
        bool is_inlined = i + 1 < MAX_FRAMES && call->frames[i + 1].function;
        mixed_walk_add(mixed, RUNTIME_V8, call->frames[i].function, call->frames[i].line,
                       is_inlined ? FRAME_INLINED : 0);
    }
    return true;
}

void v8_recent_calls_keep(struct v8_recent_calls *calls, struct v8_call_key key,
                          const struct mixed_walk *mixed, size_t first)
{
    struct v8_recent_call call = {.key = key, .expiry_ns = mixed->time_ns + V8_PAIR_HOLDS_NS};
    for (size_t i = 0; first + i < mixed->frames->count; i++) {
        const struct mixed_frame *frame = &mixed->frames->items[first + i];
        if (i == MAX_FRAMES || !frame->function)
            return;
        call.frames[i].function = frame->function;
        call.frames[i].line = frame->line;
    }
    if (!calls->slots)
        calls->slots = memory_new(SLOT_COUNT, sizeof *calls->slots);
    *slot_of(calls, key) = call;
}

void v8_recent_calls_forget(struct v8_recent_calls *calls)
{
    free(MOVE(calls->slots));
}
