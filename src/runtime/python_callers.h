/*
 * From Python 3.11 on, a sample does not hold the callers that one eval loop runs. These are the
 * calls that were seen at other instants, by the address and the code of the frame that was called.
 */
#pragma once

#include "runtime/python_codes.h"
#include "runtime/python_copy.h"

struct python_call {
    struct python_frame caller; /* none if its address is 0: native code made the call */
    uint64_t seen_ns;
    uint64_t changed_ns; /* when it was last seen with another caller than before, or 0 */
    unsigned strict_uses;
};

/** Zero is empty. */
struct python_callers {
    struct map calls_by_frame; /* indexes plus one */
    VECTOR(struct python_call) calls;
    struct map threads_by_tid;
    struct python_chain *chain; /* room for one */
    bool wants_read;            /* a call was unknown or new, since the last one */
    uint64_t missed_ns;         /* when one was last unknown */
};

struct python_sample {
    const struct mixed_walk *mixed;
    const struct python_activation *activations; /* innermost first */
    size_t activation_count;
};

/** Learn from the @p count frames of a thread at @p time_ns. */
void python_callers_learn(struct python_callers *callers, const struct python_frame *frames,
                          size_t count, uint64_t time_ns);
/** Read the frames that the sample's thread has now, unless a read since the sample has served. */
void python_callers_read_thread(struct python_callers *callers, struct python_codes *codes,
                                const struct python_sample *sample);
/** Whether a frame of @p code was seen at @p address at about that time. */
bool python_callers_have_seen(const struct python_callers *callers, uint64_t address,
                              const struct python_code *code, uint64_t time_ns);
/**
 * Add the frames that @p activation ran outside its innermost, which is at @p address and of
 * @p code, or unknown. With @p is_strict, a call seen from several callers counts as not seen.
 */
void python_callers_add(struct python_callers *callers, struct python_codes *codes,
                        const struct mixed_walk *mixed, const struct python_activation *activation,
                        uint64_t address, const struct python_code *code, bool is_strict,
                        mixed_frame_list *out);
void python_callers_deinit(struct python_callers *callers);

static inline bool python_activation_holds(const struct python_activation *activation,
                                           uint64_t address)
{
    return address >= activation->sp && address < activation->end;
}

/** Add a frame of @p code, or an unnamed one if that is NULL. */
void python_add_frame(mixed_frame_list *out, const struct python_code *code, uint32_t line,
                      enum frame_flag flags);
