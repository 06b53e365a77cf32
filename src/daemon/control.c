#include "daemon/control.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define CLIENT_PATIENCE_NS (10 * NS_PER_SECOND)
#define ACCEPT_PAUSE_NS (200 * NS_PER_MS)

enum {
    MAX_CLIENTS = 32,
    MAX_MESSAGE_BYTES = 8 << 20, /* the longest config, with every byte escaped */
    READ_BYTES = 64 * 1024,
    CALL_PATIENCE_SECONDS = 120,
};

struct control_client {
    int fd;
    uint64_t deadline_ns;
    struct buffer text; /* the request, and then the reply */
    size_t sent;
    bool is_answered, is_trusted;
};

struct control {
    const char *path;
    control_handler *handler;
    void *context;
    int fd;
    uint64_t paused_until_ns;
    VECTOR(struct control_client) clients; /* oldest first */
};

static struct error *make_socket(const char *path, int flags, struct sockaddr_un *address, int *fd)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path)
        return error_usage("a socket's path is limited to %zu bytes", sizeof address->sun_path - 1);
    memcpy(address->sun_path, path, strlen(path) + 1);
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    return *fd < 0 ? error_errno("cannot make a socket") : NULL;
}

static struct error *remove_if_stale(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return NULL;
    if (!S_ISSOCK(status.st_mode))
        return error_new("%s exists, and is not a socket", path);
    struct sockaddr_un address;
    OWNED_FD int fd = -1;
    TRY(make_socket(path, SOCK_NONBLOCK, &address, &fd));
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN)
        return error_new("another daemon listens at %s", path);
    return errno != ECONNREFUSED || unlink(path) < 0 ? error_errno("cannot replace %s", path)
                                                     : NULL;
}

struct error *control_create(const char *path, control_handler *handler, void *context,
                             struct control **out)
{
    struct sockaddr_un address;
    OWNED_FD int fd = -1;
    TRY(make_socket(path, SOCK_NONBLOCK, &address, &fd));
    TRY(remove_if_stale(path));
    mode_t mask = umask(0177);
    int result = bind(fd, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (result < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno("cannot listen at %s", path);
    *out = NEW(struct control);
    **out =
        (struct control){.path = path, .handler = handler, .context = context, .fd = fd_move(&fd)};
    return NULL;
}

static void drop_client(struct control *control, size_t index)
{
    struct control_client *client = &control->clients.items[index];
    close(client->fd);
    buffer_deinit(&client->text);
    memmove(client, client + 1, (--control->clients.count - index) * sizeof *client);
}

void control_destroy(struct control *control)
{
    if (!control)
        return;
    while (control->clients.count)
        drop_client(control, control->clients.count - 1);
    vector_free(&control->clients);
    unlink(control->path);
    close(control->fd);
    free(control);
}

uint64_t control_prepare(const struct control *control, poll_list *list)
{
    bool is_paused = monotonic_ns() < control->paused_until_ns;
    vector_push(list, (struct pollfd){is_paused ? -1 : control->fd, POLLIN});
    uint64_t due_ns = is_paused ? control->paused_until_ns : UINT64_MAX;
    vector_each (client, &control->clients) {
        vector_push(list, (struct pollfd){client->fd, client->is_answered ? POLLOUT : POLLIN});
        due_ns = MIN(due_ns, client->deadline_ns);
    }
    return due_ns;
}

static struct error *handle(const struct control *control, const struct control_client *client,
                            json_t *reply)
{
    if (!client->is_trusted)
        return error_new("only the daemon's owner may use its socket");
    if (client->text.count > MAX_MESSAGE_BYTES)
        return error_usage("a request is limited to %d MiB", MAX_MESSAGE_BYTES >> 20);
    json_error_t fault;
    json_auto_t *request = json_loadb((const char *)client->text.items, client->text.count,
                                      JSON_REJECT_DUPLICATES, &fault);
    if (!request)
        return error_usage("the request is not JSON: %s", fault.text);
    if (json_integer_value(json_object_get(request, "version")) != CONTROL_VERSION)
        return error_usage("this daemon speaks version %d of the protocol", CONTROL_VERSION);
    return control->handler(control->context, request, reply);
}

static void answer(const struct control *control, struct control_client *client)
{
    json_t *reply = json_pack("{si}", "version", CONTROL_VERSION);
    OWNED(error) struct error *error = handle(control, client, reply);
    json_object_set_new(reply, "ok", json_boolean(!error));
    if (error) {
        json_object_set_new(reply, "error", json_text(error->message));
        json_object_set_new(reply, "status", json_integer(error->status));
    }
    buffer_deinit(&client->text);
    json_put(reply, &client->text);
    buffer_put_text(&client->text, "\n");
    client->is_answered = true;
    client->deadline_ns = monotonic_ns() + CLIENT_PATIENCE_NS;
}

enum progress { MESSAGE_GOES_ON, MESSAGE_IS_WHOLE, MESSAGE_IS_BROKEN };

/* A message ends at its line break, or with its stream. One that is too long ends there. */
static enum progress receive(int fd, struct buffer *text)
{
    vector_reserve(text, text->count + READ_BYTES);
    ssize_t count = TEMP_FAILURE_RETRY(recv(fd, text->items + text->count, READ_BYTES, 0));
    if (count <= 0)
        return count == 0 && text->count ? MESSAGE_IS_WHOLE : MESSAGE_IS_BROKEN;
    const uint8_t *end = memchr(text->items + text->count, '\n', count);
    text->count = end ? (size_t)(end - text->items) : text->count + count;
    return end || text->count > MAX_MESSAGE_BYTES ? MESSAGE_IS_WHOLE : MESSAGE_GOES_ON;
}

/* False when there is nothing more to do for it. */
static bool serve(const struct control *control, struct control_client *client)
{
    if (!client->is_answered) {
        enum progress progress = receive(client->fd, &client->text);
        if (progress != MESSAGE_IS_WHOLE)
            return progress == MESSAGE_GOES_ON;
        answer(control, client);
    }
    ssize_t count = send(client->fd, client->text.items + client->sent,
                         client->text.count - client->sent, MSG_NOSIGNAL);
    client->sent += MAX(count, 0);
    return count < 0 ? errno == EAGAIN : client->sent < client->text.count;
}

static void admit(struct control *control)
{
    int fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) { /* Out of descriptors, the socket stays readable. */
        control->paused_until_ns = monotonic_ns() + ACCEPT_PAUSE_NS;
        return;
    }
    struct ucred peer;
    bool is_trusted =
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        (peer.uid == geteuid() || peer.uid == 0);
    struct control_client client = {
        .fd = fd, .deadline_ns = monotonic_ns() + CLIENT_PATIENCE_NS, .is_trusted = is_trusted};
    if (!is_trusted) { /* A stranger is neither read nor waited for. */
        answer(control, &client);
        serve(control, &client);
        buffer_deinit(&client.text);
        close(fd);
        return;
    }
    if (control->clients.count == MAX_CLIENTS)
        drop_client(control, 0);
    vector_push(&control->clients, client);
}

void control_step(struct control *control, const struct pollfd *polled)
{
    uint64_t now = monotonic_ns();
    for (size_t index = control->clients.count; index-- > 0;) {
        struct control_client *client = &control->clients.items[index];
        if ((polled[index + 1].revents && !serve(control, client)) || now >= client->deadline_ns)
            drop_client(control, index);
    }
    if (polled[0].revents)
        admit(control);
}

static struct error *exchange(const char *path, struct span request, struct buffer *reply)
{
    struct sockaddr_un address;
    OWNED_FD int fd = -1;
    TRY(make_socket(path, 0, &address, &fd));
    struct timeval patience = {.tv_sec = CALL_PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno("cannot reach a daemon at %s", path);
    /* If this fails, the daemon may have said why. */
    for (ssize_t count;
         request.size && (count = send(fd, request.bytes, request.size, MSG_NOSIGNAL)) > 0;)
        request = span_from(request, count);
    enum progress progress;
    while ((progress = receive(fd, reply)) == MESSAGE_GOES_ON)
        continue;
    return progress == MESSAGE_IS_WHOLE ? NULL : error_new("the daemon at %s did not answer", path);
}

struct error *control_call(const char *path, json_t *request, json_t **reply)
{
    SCOPED(buffer) struct buffer sent = {0}, received = {0};
    json_object_set_new(request, "version", json_integer(CONTROL_VERSION));
    json_put(request, &sent);
    buffer_put_text(&sent, "\n");
    TRY(exchange(path, buffer_span(&sent), &received));
    *reply = json_loads(buffer_text(&received), 0, NULL);
    if (json_is_true(json_object_get(*reply, "ok")))
        return NULL;
    const char *why = json_string_value(json_object_get(*reply, "error"));
    if (!why)
        return error_new("what listens at %s is not Sonde's daemon", path);
    return json_integer_value(json_object_get(*reply, "status")) == STATUS_USAGE
               ? error_usage("%s", why)
               : error_new("%s", why);
}
