/* A sampled process's end of the channel. All of it is async-signal-safe. */
#pragma once

#include "inprocess/sampler_channel.h"

#include <stdbool.h>

/** The calling thread is in our code, so what it allocates is not the program's. */
extern __thread __attribute__((tls_model("initial-exec"),
                               visibility("hidden"))) volatile bool sampler_is_at_work;

/** When the library is loaded, and again in each forked child. */
void sampler_writer_begin_process(struct sampler_channel *joined);
/** Turn to another recorder. Messages that have been begun for the former one are dropped. */
void sampler_writer_rejoin(struct sampler_channel *joined);
/** Before a thread's first message. */
void sampler_writer_begin_thread(void);
/** From now on the process is not active. */
void sampler_writer_end_process(void);
/** The calling thread has a new name, or some other has. */
void sampler_note_own_name(void);
void sampler_note_other_name(void);
void sampler_count_unsampled(enum unsampled_cause cause);

struct sampler_channel *sampler_joined_channel(void);
/** 0 before the calling thread has begun. */
int32_t sampler_thread_id(void);
/** Whether it has begun and not ended. It makes no system call. */
bool sampler_has_joined(void);
/** Where the user has not asked for the library, it first looks for an unseen seccomp filter. */
bool sampler_may_call_kernel(void);
/** False in a process that is not sampled, and in a child of vfork(), which shares our memory. */
bool sampler_is_active(void);
/** Whether it is active, and its CPU time is sampled. */
bool sampler_takes_signals(void);
/** Whether the calling thread may send its mappings, and they are wanted. */
bool sampler_knows_thread(void);
/** A slot to fill, or NULL. The more that a kind can flood, the more it leaves to others. */
struct sampler_message *sampler_claim(enum sampler_message_kind kind);
void sampler_publish(struct sampler_message *message);
