#include "remote/relay.h"

#include "os/signals.h"
#include "os/stream.h"

#include <errno.h>
#include <signal.h>

/* `timeout` signals both its child and its group, and a nervous finger presses Ctrl-C twice. */
#define SAME_STOP_NS (2 * NS_PER_SECOND)

enum { TICK_MS = 250 };

struct relay {
    struct connection *connection;
    const struct relay_settings *settings;
    bool wants_input, is_done;
    uint64_t stopped_ns;
    int command_signals, control_fd, status;
};

static void send_byte(struct relay *relay, enum message_type type, uint8_t byte)
{
    link_send(relay->connection->link, type, &byte, 1);
}

static struct error *write_errors(const struct relay_settings *settings, struct span bytes)
{
    SCOPED(buffer) struct buffer text = {0};
    buffer_put(&text, bytes.bytes, bytes.size);
    if (settings->job->result_name)
        remote_job_replace_name(&text, settings->job->result_name, *settings->result_name);
    return stream_write(STDERR_FILENO, "standard error", buffer_span(&text));
}

static struct error *take(struct relay *relay, const struct message *message)
{
    const struct relay_settings *settings = relay->settings;
    switch (message->type) {
    case MESSAGE_RESULT:
        return settings->result(settings->context, message->bytes);
    case MESSAGE_READY:
        return settings->ready(settings->context);
    case MESSAGE_STDOUT:
    case MESSAGE_STDERR:
        settings->clear_progress(settings->context);
        /* The command then gets SIGPIPE, as it would here. */
        if (error_discard(message->type == MESSAGE_STDOUT
                              ? stream_write(settings->output_fd, "standard output", message->bytes)
                              : write_errors(settings, message->bytes)))
            send_byte(relay, MESSAGE_CLOSE, message->type);
        return NULL;
    case MESSAGE_INPUT_TAKEN:
        relay->wants_input = true;
        return NULL;
    case MESSAGE_ACKS:
        for (size_t at = 0; at < message->bytes.size; at++)
            if (!message->bytes.bytes[at])
                settings->acknowledge(settings->context);
        return NULL;
    case MESSAGE_NOTICE: {
        OWNED_MEMORY char *line =
            string_format("%.*s", (int)message->bytes.size, message->bytes.bytes);
        settings->hooks->say(line);
        return NULL;
    }
    case MESSAGE_DONE:
        relay->is_done = true;
        return message_outcome(message, &relay->status);
    default:
        return error_new("the agent sent a message that is not meant for the host");
    }
}

static void pass_input(struct relay *relay)
{
    OWNED_MEMORY uint8_t *block = memory_resize(NULL, LINK_BLOCK, 1);
    /* In the background, reading the terminal then fails, where it would stop Sonde. */
    sighandler_t before = signal(SIGTTIN, SIG_IGN);
    ssize_t got = read(relay->settings->input_fd, block, LINK_BLOCK);
    bool is_early = got < 0 && errno == EAGAIN;
    signal(SIGTTIN, before);
    if (is_early)
        return;
    link_send(relay->connection->link, MESSAGE_INPUT, block, MAX(got, 0));
    relay->wants_input = false;
}

static struct error *pass_signal(struct relay *relay)
{
    for (int number; (number = signals_take(relay->command_signals).signal);) {
        if (number == SIGUSR2 && relay->settings->take_snapshot)
            relay->settings->take_snapshot(relay->settings->context);
        else
            send_byte(relay, MESSAGE_SIGNAL, number);
    }
    int number = signals_take(relay->settings->hooks->signals).signal;
    if (number && !relay->stopped_ns) {
        relay->stopped_ns = monotonic_ns();
        send_byte(relay, MESSAGE_STOP, number);
    } else if (number && monotonic_ns() > relay->stopped_ns + SAME_STOP_NS) {
        connection_abandon(relay->connection);
        return error_new("gave up waiting for the target");
    }
    return NULL;
}

static struct error *step(struct relay *relay)
{
    const struct relay_settings *settings = relay->settings;
    struct link *link = relay->connection->link;
    struct pollfd fds[] = {{relay->wants_input ? settings->input_fd : -1, POLLIN},
                           {settings->hooks->signals, POLLIN},
                           {relay->command_signals, POLLIN},
                           {relay->control_fd, POLLIN}};
    if (settings->commands->count)
        link_send(link, MESSAGE_COMMANDS, settings->commands->items, settings->commands->count);
    settings->commands->count = 0;
    TRY(connection_lost(relay->connection, link_wait(link, fds, ARRAY_COUNT(fds), TICK_MS)));
    for (struct message message; !relay->is_done && link_next(link, &message);)
        TRY(take(relay, &message));
    if (relay->is_done)
        return NULL;
    if (fds[0].revents)
        pass_input(relay);
    if (settings->read_control)
        relay->control_fd = settings->read_control(settings->context, fds[3].revents);
    if (settings->show_progress)
        settings->show_progress(settings->context);
    return pass_signal(relay);
}

struct error *relay_run(struct connection *connection, const struct relay_settings *settings,
                        int *status)
{
    SCOPED(buffer) struct buffer request = {0};
    remote_job_encode(settings->job, &request);
    if (request.count > LINK_MAX_BYTES)
        return error_usage("the arguments and the configuration exceed %d bytes", LINK_MAX_BYTES);
    OWNED_FD int command_signals = -1;
    if (settings->has_command)
        TRY(signals_watch_for_command(&command_signals));
    else if (settings->take_snapshot)
        TRY(signals_watch_for_snapshots(&command_signals));
    link_send(connection->link, MESSAGE_RUN, request.items, request.count);
    struct relay relay = {.connection = connection,
                          .settings = settings,
                          .command_signals = command_signals,
                          .control_fd = -1,
                          .wants_input = settings->input_fd >= 0};
    if (!relay.wants_input)
        link_send(connection->link, MESSAGE_INPUT, NULL, 0);
    while (!relay.is_done)
        TRY(step(&relay));
    *status = relay.status;
    return NULL;
}
