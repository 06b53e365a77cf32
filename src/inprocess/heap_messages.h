/*
 * Tells the engine what happened to the heap. A lost free would look like a leak, so a writer that
 * finds the channel full waits, for as long as the engine shows signs of life.
 */
#pragma once

#include "inprocess/sampler_channel.h"

#include <stdbool.h>

/** Whether the calling thread is to send anything. It joins the channel if it has not yet. */
bool heap_messages_are_wanted(void);
/** For a kind without a stack. */
void heap_send(enum sampler_message_kind kind, const struct sampler_heap_change *change);
/** With the caller's stack. False if it was lost. */
bool heap_send_with_stack(enum sampler_message_kind kind, const struct sampler_heap_change *change);

/** A number for a new block: rising, until it wraps around, and never 0. */
uint32_t heap_number_block(void);
