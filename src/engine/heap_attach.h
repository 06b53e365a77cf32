/* --heap with -p: has running processes that stand by with the library join the channel. */
#pragma once

#include "engine/sampler_link.h"
#include "profile/profile.h"

struct heap_attachment;

/** All that were named join or none does. @p profile gets notes. @p link must outlive the result.
 */
MUST_CHECK struct error *heap_attach(const struct record_settings *settings,
                                     const struct sampler_link *link, struct profile *profile,
                                     struct heap_attachment **out);
bool heap_attachment_has_ended(struct heap_attachment *attachment);
void heap_attachment_destroy(struct heap_attachment *attachment);
DEFINE_OWNED(heap_attachment)
