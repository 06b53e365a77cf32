#include "remote/client.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Long, as ssh takes in megabytes of an upload at once and then seems to do nothing. */
#define ANSWER_PATIENCE_NS (180 * NS_PER_SECOND)
#define HANG_UP_PATIENCE_NS (10 * NS_PER_SECOND)
/* What a client says just before it fails belongs in the error. The rest is passed on. */
#define FINAL_OUTPUT_NS NS_PER_SECOND

enum { RECHECK_MS = 25, EXIT_RECHECK_MS = 2, MAX_LINE_BYTES = 8192, STATUS_CANNOT_RUN = 127 };

struct client {
    struct client_settings settings;
    pid_t pid; /* 0 once it has ended */
    int to, from, errors;
    int lent_terminal;
    bool has_answered;
    off_t errors_read;
    struct buffer unsaid;
    uint64_t unsaid_since_ns;
};

char *shell_quote(const char *text)
{
    struct buffer quoted = {0};
    buffer_put_text(&quoted, "'");
    for (; *text; text++)
        buffer_put_text(&quoted, *text == '\'' ? "'\\''" : (char[]){*text, 0});
    buffer_put_text(&quoted, "'");
    return buffer_text(&quoted);
}

static const char *program_name(const struct client *client)
{
    return client->settings.address->transport == TRANSPORT_SSH ? "ssh" : "adb";
}

static _Noreturn void become_client(const struct client *client, int input, int output)
{
    const struct address *address = client->settings.address;
    bool is_ssh = address->transport == TRANSPORT_SSH;
    const char *custom = getenv(is_ssh ? "SONDE_SSH" : "SONDE_ADB");
    char *line = custom && *custom ? string_format("%s \"$@\"", custom)
                                   : string_format("exec %s \"$@\"", program_name(client));
    const char *argv[10] = {"sh", "-c", line, "sh"}, **next = argv + 4;
    if (is_ssh ? address->port != NULL : *address->name) {
        *next++ = is_ssh ? "-p" : "-s";
        *next++ = is_ssh ? address->port : address->name;
    }
    *next++ = is_ssh ? "-T" : "shell";
    *next++ = is_ssh ? address->name : "-T";
    *next = "exec sh";

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(client->errors, STDERR_FILENO);
    signal(SIGTTIN, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv("/bin/sh", (char **)argv);
    _exit(STATUS_CANNOT_RUN);
}

struct error *client_open(const struct client_settings *settings, struct client **out)
{
    OWNED(client) struct client *client = NEW(struct client);
    *client = (struct client){.settings = *settings, .to = -1, .from = -1, .lent_terminal = -1};
    client->errors = memfd_create("client", MFD_CLOEXEC);
    int to[2] = {-1, -1}, from[2] = {-1, -1};
    bool is_ready = client->errors >= 0 && pipe2(to, O_CLOEXEC) == 0 && pipe2(from, O_CLOEXEC) == 0;
    OWNED_FD int input = to[0];
    OWNED_FD int output = from[1];
    client->to = to[1];
    client->from = from[0];
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = is_ready ? fork() : -1;
    if (pid < 0)
        return error_errno("cannot start %s", program_name(client));
    if (!pid)
        become_client(client, input, output);
    client->pid = pid;
    setpgid(pid, pid);
    fcntl(client->to, F_SETFL, O_NONBLOCK);
    fcntl(client->from, F_SETFL, O_NONBLOCK);
    *out = MOVE(client);
    return NULL;
}

static void take_terminal_back(struct client *client)
{
    if (client->lent_terminal < 0)
        return;
    sighandler_t before = signal(SIGTTOU, SIG_IGN);
    tcsetpgrp(client->lent_terminal, getpgrp());
    signal(SIGTTOU, before);
    fd_cleanup(&client->lent_terminal);
}

/* In the background this stops Sonde too, until the user brings it to the foreground. */
static struct error *lend_terminal_if_wanted(struct client *client)
{
    siginfo_t stopped = {0};
    if (waitid(P_PID, client->pid, &stopped, WSTOPPED | WNOHANG) < 0 || !stopped.si_pid ||
        stopped.si_status == SIGSTOP)
        return NULL;
    if (client->lent_terminal < 0) {
        OWNED_FD int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
        if (terminal < 0 || tcsetpgrp(terminal, client->pid) < 0)
            return error_errno("%s wants to ask something, and cannot have the terminal",
                               program_name(client));
        client->lent_terminal = fd_move(&terminal);
    }
    kill(-client->pid, SIGCONT);
    return NULL;
}

static void gather_errors(struct client *client)
{
    char block[MAX_LINE_BYTES];
    if (client->unsaid.count >= sizeof block)
        return;
    ssize_t got = pread(client->errors, block, sizeof block, client->errors_read);
    if (got <= 0)
        return;
    if (!client->unsaid.count)
        client->unsaid_since_ns = monotonic_ns();
    client->errors_read += got;
    buffer_put(&client->unsaid, block, got);
}

static const char *next_line(char **rest)
{
    for (const char *line; (line = strsep(rest, "\r\n"));)
        if (*line)
            return text_starts_with(line, "sonde: ") ? line + strlen("sonde: ") : line;
    return NULL;
}

static void say_errors(struct client *client)
{
    gather_errors(client);
    char *rest = buffer_text(&client->unsaid);
    for (const char *line; (line = next_line(&rest));)
        client->settings.say(line);
    client->unsaid.count = 0;
}

/* A client does not end while it has something to write. */
static bool discard_output(const struct client *client)
{
    char block[MAX_LINE_BYTES];
    return read(client->from, block, sizeof block) > 0;
}

static bool ends_within(struct client *client, uint64_t patience_ns)
{
    uint64_t deadline = monotonic_ns() + patience_ns;
    while (client->pid) {
        if (waitpid(client->pid, NULL, WNOHANG))
            client->pid = 0;
        else if (monotonic_ns() >= deadline)
            return false;
        else if (!discard_output(client))
            poll(NULL, 0, EXIT_RECHECK_MS);
    }
    return true;
}

static const char *remedy_for(const char *words)
{
    static const char *const remedies[][2] = {
        {"no devices/emulators", "; attach a device that has USB debugging turned on"},
        {"more than one device", "; choose one with adb://SERIAL or ANDROID_SERIAL"},
        {"device unauthorized", "; unlock the device and allow USB debugging from this computer"},
        {"a password is required", "; --sudo needs sudo without a password, or log in as root"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(remedies); i++)
        if (strstr(words, remedies[i][0]))
            return remedies[i][1];
    return "";
}

struct error *client_failure(struct client *client, const char *otherwise)
{
    ends_within(client, FINAL_OUTPUT_NS);
    take_terminal_back(client);
    gather_errors(client);
    SCOPED(buffer) struct buffer words = {0};
    char *rest = buffer_text(&client->unsaid);
    for (const char *line; (line = next_line(&rest));)
        if (!text_starts_with(line, "* daemon ")) /* adb has started its server. */
            buffer_put_format(&words, "%s%s", words.count ? " " : "", line);
    client->unsaid.count = 0;
    if (words.count && words.items[words.count - 1] == '.')
        words.count--;
    const char *cause = words.count ? buffer_text(&words) : otherwise;
    return error_new("%s%s", cause, remedy_for(cause));
}

static struct error *early_end(struct client *client)
{
    OWNED_MEMORY char *otherwise =
        string_format("%s ended before the target answered", program_name(client));
    return client_failure(client, otherwise);
}

/* A login takes as long as the user takes to type. */
static struct error *wait_for(struct client *client, int fd, short events)
{
    uint64_t deadline = client->has_answered ? monotonic_ns() + ANSWER_PATIENCE_NS : UINT64_MAX;
    while (monotonic_ns() < deadline) {
        struct pollfd fds[] = {{fd, events}, {client->settings.signals, POLLIN}};
        poll(fds, ARRAY_COUNT(fds), RECHECK_MS);
        if (signals_take(client->settings.signals).signal)
            return error_new("stopped before the target was ready");
        if (fds[0].revents)
            return NULL;
        gather_errors(client);
        if (client->unsaid.count && monotonic_ns() > client->unsaid_since_ns + FINAL_OUTPUT_NS)
            say_errors(client);
        TRY(lend_terminal_if_wanted(client));
    }
    return error_new("the target has stopped answering");
}

static struct error *send_all(struct client *client, struct span bytes)
{
    while (bytes.size) {
        TRY(wait_for(client, client->to, POLLOUT));
        ssize_t written = write(client->to, bytes.bytes, bytes.size);
        if (written < 0 && errno != EAGAIN)
            return early_end(client);
        bytes = span_from(bytes, MAX(written, 0));
    }
    return NULL;
}

/* A byte at a time: what follows the last answer belongs to the link. */
static struct error *read_answer(struct client *client, char **answer)
{
    SCOPED(buffer) struct buffer line = {0};
    for (;;) {
        char byte;
        TRY(wait_for(client, client->from, POLLIN));
        if (read(client->from, &byte, 1) != 1)
            return early_end(client);
        if (byte != '\n' && line.count < MAX_LINE_BYTES) {
            vector_push(&line, byte);
            continue;
        }
        if (text_starts_with(buffer_text(&line), ANSWER_PREFIX))
            break;
        line.count = 0;
    }
    client->has_answered = true;
    take_terminal_back(client);
    say_errors(client);
    *answer = string_copy(buffer_text(&line) + strlen(ANSWER_PREFIX));
    return NULL;
}

struct error *client_ask(struct client *client, const char *script, char **answer)
{
    /* In braces, so that the shell has read all of it before it runs any. */
    OWNED_MEMORY char *block = string_format("{ echo\n%s\n}\n", script);
    TRY(send_all(client, (struct span){(const uint8_t *)block, strlen(block)}));
    return read_answer(client, answer);
}

struct error *client_finish_with(struct client *client, struct span bytes, char **answer)
{
    TRY(send_all(client, bytes));
    fd_cleanup(&client->to);
    return read_answer(client, answer);
}

int client_read_fd(const struct client *client)
{
    return client->from;
}

int client_write_fd(const struct client *client)
{
    return client->to;
}

void client_hang_up(struct client *client)
{
    fd_cleanup(&client->to);
    ends_within(client, HANG_UP_PATIENCE_NS);
    say_errors(client);
}

void client_destroy(struct client *client)
{
    if (!client)
        return;
    fd_cleanup(&client->to);
    fd_cleanup(&client->from);
    if (!ends_within(client, 0)) {
        kill(-client->pid, SIGTERM);
        kill(-client->pid, SIGCONT);
    }
    if (!ends_within(client, FINAL_OUTPUT_NS)) {
        kill(-client->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(client->pid, NULL, 0));
    }
    take_terminal_back(client);
    fd_cleanup(&client->errors);
    buffer_deinit(&client->unsaid);
    free(client);
}
