#include "cli/control_channel.h"

#include "base/text.h"
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum { LONGEST_COMMAND = 256 };

static const char *const commands[] = {"enable", "disable", "snapshot", "stop", "ping"};

/* Both ways, so that it neither waits for the other side nor ends with it. */
static struct error *open_fifo(const char *path, int *fd)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISFIFO(status.st_mode))
        return error_usage("%s is no named pipe; mkfifo makes one", path);
    *fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return *fd < 0 ? error_errno("cannot open %s", path) : NULL;
}

/* The command keeps the original, through which it may steer its own recording. */
static struct error *copy_fd(const char *text, int *fd)
{
    uint64_t number;
    *fd =
        text_to_uint(text, &number) && number <= INT32_MAX ? fcntl(number, F_DUPFD_CLOEXEC, 3) : -1;
    return *fd < 0 ? error_usage("'%s' is not an open descriptor", text) : NULL;
}

struct error *option_control_channel(const char *text, void *target)
{
    struct control_channel *channel = target;
    OWNED_MEMORY char *copy = string_copy(text);
    char *rest = copy, *kind = strsep(&rest, ":"), *first = strsep(&rest, ",");
    if (!first || (strcmp(kind, "fd") != 0 && strcmp(kind, "fifo") != 0))
        return error_usage("'%s' is neither fifo:PATH[,ACK_PATH] nor fd:N[,ACK_N]", text);
    control_channel_deinit(channel);
    *channel = (struct control_channel){.is_open = true, .fd = -1, .ack_fd = -1};
    __typeof__(copy_fd) *open_one = strcmp(kind, "fd") == 0 ? copy_fd : open_fifo;
    TRY(open_one(first, &channel->fd));
    return rest && *rest ? open_one(rest, &channel->ack_fd) : NULL;
}

int control_channel_fd(const struct control_channel *channel)
{
    return channel->is_open ? channel->fd : -1;
}

void control_channel_read(struct control_channel *channel)
{
    char block[LONGEST_COMMAND];
    ssize_t count = read(channel->fd, block, sizeof block);
    if (count > 0) {
        buffer_put(&channel->pending, block, count);
    } else if (!count || (errno != EAGAIN && errno != EINTR)) {
        fd_cleanup(&channel->fd);
    }
    /* perf takes a command that has no line break, if nothing follows it. */
    if (poll(&(struct pollfd){channel->fd, POLLIN}, 1, 0) <= 0 ||
        channel->pending.count > LONGEST_COMMAND * LONGEST_COMMAND)
        buffer_put_text(&channel->pending, "\n");
}

enum control_command control_channel_next(struct control_channel *channel)
{
    struct buffer *pending = &channel->pending;
    for (size_t length; (length = strcspn(buffer_text(pending), "\r\n")) < pending->count;) {
        OWNED_MEMORY char *word = string_format("%.*s", (int)length, buffer_text(pending));
        pending->count -= length + 1;
        memmove(pending->items, pending->items + length + 1, pending->count);
        if (!length)
            continue;
        size_t index;
        OWNED(error) struct error *unknown = option_choose(word, CHOICES(commands), &index);
        if (unknown)
            cli_say("--control: %s", unknown->message);
        return unknown ? CONTROL_PING : CONTROL_ENABLE + index;
    }
    return CONTROL_NONE;
}

const char *control_command_name(enum control_command command)
{
    return commands[command - CONTROL_ENABLE];
}

/* With its NUL, as perf writes it. One that nobody reads must not hold up the recording. */
void control_channel_acknowledge(const struct control_channel *channel)
{
    static const char ack[] = "ack\n";
    if (poll(&(struct pollfd){channel->ack_fd, POLLOUT}, 1, 0) > 0 &&
        write(channel->ack_fd, ack, sizeof ack) < 0)
        cli_say("--control: cannot acknowledge: %s", strerror(errno));
}

void control_channel_deinit(struct control_channel *channel)
{
    if (!channel->is_open)
        return;
    fd_cleanup(&channel->fd);
    fd_cleanup(&channel->ack_fd);
    buffer_deinit(&channel->pending);
}
