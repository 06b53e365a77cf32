/* What the signal engine adds for --heap, with or without its timers. */
#pragma once

#include "engine/signal_reader.h"

/** The value of LD_PRELOAD, or why the heap of this target cannot be seen. */
MUST_CHECK struct error *heap_source_preload(const struct record_settings *settings, char **out);
/** Before the command runs: have its library sample the heap, and @p reader take the messages. */
void heap_source_attach(struct signal_reader *reader, const struct record_settings *settings,
                        struct profile *profile);
void heap_source_note_what_was_missed(const struct signal_reader *reader, struct profile *profile);
