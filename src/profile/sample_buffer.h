/* Holds what flows to a sink, in about a dozen bytes a sample, to pass it on later in order. */
#pragma once

#include "profile/profile.h"

/** Zero is empty. */
struct sample_buffer {
    /* If set, the sink finds its properties as they were. They may only have been added to. */
    struct profile *profile;
    size_t known_properties;
    struct buffer bytes;
    struct sample last;
};

struct sink sample_buffer_sink(struct sample_buffer *buffer);
/** Pass everything to @p sink, and become empty. */
void sample_buffer_drain(struct sample_buffer *buffer, const struct sink *sink);
void sample_buffer_deinit(struct sample_buffer *buffer);
