/* The daemon's requests, through its socket. Each ends where its session would be created. */
#include "fuzz.h"

#include "base/file.h"
#include "daemon/daemon.h"
#include "session/session.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_REQUEST_BYTES = 32 << 10 /* the socket takes it without a reader */, MAX_ROUNDS = 4 };

static struct daemon *server;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int stop_fd; /* always readable, so that daemon_run() does one round */

/* The linker puts this in the place of session_create(): a request may name any process, or all. */
struct error *__wrap_session_create(const struct session_settings *settings, struct session **out);
struct error *__wrap_session_create(const struct session_settings *settings,
                                    struct session **out __attribute__((unused)))
{
    fuzz_count_accepted();
    return error_new("a fuzz target starts none of its %zu sources", settings->source_count);
}

static void log_nothing(const char *format __attribute__((unused)), ...)
{
}

static void start_daemon(void)
{
    static struct daemon_settings settings;
    settings = (struct daemon_settings){.socket_path = fuzz_path("socket"),
                                        .directory = fuzz_path("spool"),
                                        .max_disk_bytes = 1 << 20,
                                        .log = log_nothing};
    REQUIRE(!daemon_create(&settings, &server));
    memcpy(address.sun_path, settings.socket_path, strlen(settings.socket_path));
    stop_fd = eventfd(1, EFD_CLOEXEC);
}

static void run(struct span input)
{
    if (!input.size || input.size > MAX_REQUEST_BYTES)
        return;
    if (!server)
        start_daemon();
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(fd_write_all(fd, input) && shutdown(fd, SHUT_WR) == 0);
    static char text[8 * MAX_REQUEST_BYTES];
    ssize_t size = -1;
    for (int round = 0; round < MAX_ROUNDS && size < 0; round++) {
        REQUIRE(!daemon_run(server, stop_fd));
        size = recv(fd, text, sizeof text, 0);
    }
    REQUIRE(size > 0 && memchr(text, '\n', size) == text + size - 1);
    json_auto_t *reply = json_loadb(text, size, 0, NULL);
    REQUIRE(json_is_true(json_object_get(reply, "ok")) ||
            json_is_string(json_object_get(reply, "error")));
}

FUZZ_TARGET("daemon", run);
