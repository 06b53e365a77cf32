#include "remote/link.h"

#include "base/buffer.h"
#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

enum { HEADER_SIZE = 5, BEATS_PER_SILENCE = 8 };

struct link {
    int read_fd, write_fd;
    uint64_t silence_ns, heard_ns;
    struct buffer incoming;
    size_t taken;
    bool is_garbled, is_lost;

    pthread_t heart;
    int heart_stop;
    pthread_mutex_t lock; /* guards the rest */
    struct buffer outgoing;
    size_t sent;
};

/* A failed write needs no report: the other side hears nothing more, and hangs up. */
static void flush_locked(struct link *link)
{
    struct buffer *queue = &link->outgoing;
    if (link->sent == queue->count)
        return;
    ssize_t written = write(link->write_fd, queue->items + link->sent, queue->count - link->sent);
    if (written < 0 && errno != EAGAIN && errno != EINTR)
        link->sent = queue->count;
    link->sent += MAX(written, 0);
    if (link->sent >= queue->count / 2) {
        queue->count -= link->sent;
        memmove(queue->items, queue->items + link->sent, queue->count);
        link->sent = 0;
    }
}

void link_send(struct link *link, enum message_type type, const void *bytes, size_t size)
{
    pthread_mutex_lock(&link->lock);
    buffer_put_uint(&link->outgoing, type, 1);
    buffer_put_uint(&link->outgoing, size, 4);
    buffer_put(&link->outgoing, bytes, size);
    flush_locked(link);
    pthread_mutex_unlock(&link->lock);
}

void link_send_done(struct link *link, int status, const struct error *error)
{
    SCOPED(buffer) struct buffer done = {0};
    buffer_put_uint(&done, error ? error->status : status, 1);
    buffer_put_text(&done, error ? error->message : "");
    link_send(link, MESSAGE_DONE, done.items, done.count);
}

struct error *message_outcome(const struct message *done, int *status)
{
    struct cursor cursor = cursor_over(done->bytes);
    int given = cursor_u8(&cursor);
    if (status)
        *status = given;
    if (!cursor.left)
        return NULL;
    struct error *error = error_new("%.*s", (int)cursor.left, cursor.at);
    error->status = given ? given : STATUS_FAILURE;
    return error;
}

size_t link_backlog(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    size_t backlog = link->outgoing.count - link->sent;
    pthread_mutex_unlock(&link->lock);
    return backlog;
}

static void *beat(void *context)
{
    struct link *link = context;
    uint64_t period_ns = link->silence_ns / BEATS_PER_SILENCE;
    while (poll(&(struct pollfd){link->heart_stop, POLLIN}, 1,
                milliseconds_until(monotonic_ns() + period_ns)) <= 0)
        link_send(link, MESSAGE_HEARTBEAT, NULL, 0);
    return NULL;
}

struct error *link_create(int read_fd, int write_fd, uint64_t silence_ns, struct link **out)
{
    OWNED_FD int heart_stop = eventfd(0, EFD_CLOEXEC);
    if (heart_stop < 0 || fcntl(read_fd, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(write_fd, F_SETFL, O_NONBLOCK) < 0)
        return error_errno("cannot set up the connection");
    OWNED_MEMORY struct link *link = NEW(struct link);
    *link = (struct link){.read_fd = read_fd,
                          .write_fd = write_fd,
                          .silence_ns = silence_ns,
                          .heard_ns = monotonic_ns(),
                          .heart_stop = heart_stop,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&link->heart, NULL, beat, link);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        return error_new("cannot start a thread: %s", strerror(code));
    fd_move(&heart_stop);
    *out = MOVE(link);
    return NULL;
}

void link_destroy(struct link *link)
{
    if (!link)
        return;
    eventfd_write(link->heart_stop, 1);
    pthread_join(link->heart, NULL);
    close(link->heart_stop);
    buffer_deinit(&link->incoming);
    buffer_deinit(&link->outgoing);
    free(link);
}

static struct error *receive(struct link *link)
{
    struct buffer *incoming = &link->incoming;
    vector_reserve(incoming, incoming->count + LINK_BLOCK);
    if (link->taken) {
        incoming->count -= link->taken;
        memmove(incoming->items, incoming->items + link->taken, incoming->count);
        link->taken = 0;
    }
    ssize_t got = read(link->read_fd, incoming->items + incoming->count, LINK_BLOCK);
    if (got > 0) {
        incoming->count += got;
        link->heard_ns = monotonic_ns();
    } else if (!got || (errno != EAGAIN && errno != EINTR)) {
        return error_new("the other side closed it");
    } else if (monotonic_ns() >= link->heard_ns + link->silence_ns) {
        return error_new("nothing has come for %g seconds",
                         (double)link->silence_ns / NS_PER_SECOND);
    }
    return NULL;
}

struct error *link_wait(struct link *link, struct pollfd *others, size_t count, int timeout_ms)
{
    struct pollfd fds[2 + LINK_MAX_WATCHED] = {{link->read_fd, POLLIN},
                                               {link_backlog(link) ? link->write_fd : -1, POLLOUT}};
    for (size_t i = 0; i < count; i++)
        fds[2 + i] = others[i];
    int silence_ms = milliseconds_until(link->heard_ns + link->silence_ns);
    poll(fds, 2 + count, timeout_ms < 0 ? silence_ms : MIN(timeout_ms, silence_ms));
    for (size_t i = 0; i < count; i++)
        others[i] = fds[2 + i];
    pthread_mutex_lock(&link->lock);
    flush_locked(link);
    pthread_mutex_unlock(&link->lock);
    struct error *error = link->is_garbled ? error_new("what came is garbled") : receive(link);
    link->is_lost |= error != NULL;
    return error;
}

bool link_next(struct link *link, struct message *message)
{
    do {
        struct cursor cursor = cursor_over(span_from(buffer_span(&link->incoming), link->taken));
        uint8_t type = cursor_u8(&cursor);
        uint32_t size = cursor_u32(&cursor);
        link->is_garbled |= type >= MESSAGE_TYPE_COUNT || size > LINK_MAX_BYTES;
        *message = (struct message){.type = type, .bytes = cursor_take(&cursor, size)};
        if (cursor.failed || link->is_garbled)
            return false;
        link->taken += HEADER_SIZE + size;
    } while (message->type == MESSAGE_HEARTBEAT);
    return true;
}

bool link_is_lost(const struct link *link)
{
    return link->is_lost;
}
