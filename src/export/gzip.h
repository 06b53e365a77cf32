/* Compression for exports and requests. */
#pragma once

#include "base/buffer.h"

/** Append @p bytes as one gzip member. */
void gzip_put(struct span bytes, struct buffer *out);
