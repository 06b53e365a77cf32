/* Sonde's end of the memory that it shares with preloaded samplers. It trusts nothing in there. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "engine/settings.h"
#include "inprocess/sampler_channel.h"

/** Zero has no channel yet. */
struct sampler_link {
    struct sampler_channel *channel;
    size_t slot_count, size;
    int fd;
    enum call_graph call_graph;
    unsigned reported_lost;
};

struct ready_slot {
    uint64_t order, slot;
};

typedef VECTOR(struct ready_slot) ready_slots;

/** Make the channel, and fill in what follows from @p settings but for the interval. */
MUST_CHECK struct error *sampler_link_open(struct sampler_link *link,
                                           const struct record_settings *settings);
void sampler_link_deinit(struct sampler_link *link);
/** What leads to the channel through a process that has it open. The caller frees it. */
char *sampler_link_name(const struct sampler_link *link, int32_t holder_pid, int holder_fd);
/** The same through Sonde, as a setting of the environment @p variable. */
char *sampler_link_setting(const struct sampler_link *link, const char *variable);

/** Writers learn at once when the calling thread ends, however it does. */
void sampler_link_become_reader(struct sampler_link *link);
/** Put the slots that have been published into @p out, in order. */
void sampler_link_list_ready(const struct sampler_link *link, ready_slots *out);
void sampler_link_free_slot(struct sampler_link *link, size_t slot);
/** How many samples have found no slot since the last call. */
unsigned sampler_link_take_losses(struct sampler_link *link);

/** Show the writers that the reader is alive, and wake those that wait for a slot. */
void sampler_link_beat(struct sampler_link *link);
/** Sleep, unless the channel is closed, or until that or a writer rings the doorbell. */
void sampler_link_sleep(struct sampler_link *link, int ms);
/** No writer begins another message. */
void sampler_link_close(struct sampler_link *link);

struct span sampler_message_payload(const struct sampler_message *message);
/** Add a SAMPLER_OUTER_STACK to the thread's @p outer_stack. */
void sampler_message_add_outer_stack(const struct sampler_message *message,
                                     struct buffer *outer_stack);
/** Make a sample of @p record, which has its thread and time. It borrows from both arguments. */
void sampler_link_fill_sample(const struct sampler_link *link,
                              const struct sampler_message *message, struct buffer *outer_stack,
                              struct record *record);
