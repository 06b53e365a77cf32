/* What the signal engine adds for --heap, with or without its timers. */
#pragma once

#include "engine/signal_reader.h"

/** Whether the targets are a command or whole processes. */
bool heap_source_can_see(const struct record_settings *settings);
/** The value of LD_PRELOAD, which -p leaves NULL, or why the heap of this target cannot be seen. */
MUST_CHECK struct error *heap_source_preload(const struct record_settings *settings, char **out);
/** Before the command runs: have @p reader take the heap's messages. */
void heap_source_init(struct signal_reader *reader, const struct record_settings *settings,
                      struct profile *profile);
void heap_source_note_what_was_missed(const struct signal_reader *reader, struct profile *profile);
