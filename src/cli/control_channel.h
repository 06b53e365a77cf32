/* --control: commands to a recorder that runs, as perf takes them. */
#pragma once

#include "base/buffer.h"
#include "cli/options.h"

enum control_command {
    CONTROL_NONE,
    CONTROL_ENABLE,
    CONTROL_DISABLE,
    CONTROL_SNAPSHOT,
    CONTROL_STOP,
    CONTROL_PING
};

/** Zero is none. */
struct control_channel {
    bool is_open;
    int fd, ack_fd; /* -1 once the other side has gone, or for none */
    struct buffer pending;
};

option_parser option_control_channel; /* struct control_channel: fd:N[,M] or fifo:PATH[,PATH] */

/** For poll(): -1 for none. */
int control_channel_fd(const struct control_channel *channel);
/** Call when it is readable. */
void control_channel_read(struct control_channel *channel);
/** The next that was read. It warns of one that it does not know, and gives a ping for it. */
enum control_command control_channel_next(struct control_channel *channel);
const char *control_command_name(enum control_command command);
/** Say that a command has been carried out. */
void control_channel_acknowledge(const struct control_channel *channel);
void control_channel_deinit(struct control_channel *channel);
