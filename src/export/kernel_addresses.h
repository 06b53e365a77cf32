/* What exports give in place of the kernel's run-time addresses, which would defeat KASLR. */
#pragma once

#include "profile/names.h"

/** Also where the recording knows no more of the frame than an address in the kernel's half. */
bool frame_may_reveal_kernel(const struct profile *profile, frame_id frame);
/** False unless @p frame is known to be in the kernel's image; @p offset is then from _text. */
bool frame_kernel_offset(const struct profile *profile, struct names *names, frame_id frame,
                         uint64_t *offset);
/**
 * Its address in its module. In the kernel's image that is the offset from _text, and in other
 * kernel code the offset in its function, or 0.
 */
uint64_t frame_export_address(const struct profile *profile, struct names *names, frame_id frame);
/** Take them out of events that watch an address, such as perf's `mem:0xffffffff81234567`. */
void events_hide_kernel_addresses(struct profile *profile);
