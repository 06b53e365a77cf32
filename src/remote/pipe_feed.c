#include "remote/pipe_feed.h"

#include <errno.h>

void pipe_feed_deinit(struct pipe_feed *feed)
{
    fd_cleanup(&feed->fd);
    buffer_deinit(&feed->unwritten);
}

bool pipe_feed_write(struct pipe_feed *feed)
{
    struct buffer *unwritten = &feed->unwritten;
    ssize_t written = unwritten->count ? write(feed->fd, unwritten->items, unwritten->count) : 0;
    if (written > 0) {
        unwritten->count -= written;
        memmove(unwritten->items, unwritten->items + written, unwritten->count);
    }
    if ((written < 0 && errno != EAGAIN) || (!unwritten->count && feed->has_ended))
        fd_cleanup(&feed->fd);
    return written > 0 && !unwritten->count;
}

struct pollfd pipe_feed_pollfd(const struct pipe_feed *feed)
{
    return (struct pollfd){feed->unwritten.count ? feed->fd : -1, POLLOUT};
}
