#include "base/clock.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/record_options.h"
#include "cli/shape_options.h"
#include "cli/view/top_annotation.h"
#include "cli/view/top_screen.h"
#include "cli/view/trust.h"
#include "os/stream.h"
#include "profile/shaper.h"
#include "session/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>

#define FIRST_UPDATE_NS (300 * NS_PER_MS)

enum {
    STANDARD_STREAMS = 3,
    /* Past these the profile starts afresh. The view keeps what it has by name. */
    MAX_STACKS = 1 << 18,
    MAX_THREADS = 1 << 14,
    SPARE_BINARIES = 256,
};

struct top_options {
    uint64_t delay_ns, half_life_ns, rows;
    bool is_plain, shows_interpreters;
    struct name_settings names;
    struct shape_settings shape;
    struct record_settings record;
};

struct top {
    const struct top_options *options;
    struct code_registry *registry;
    size_t binaries_in_use; /* as last counted; 0 from a clearing until the next update */
    struct session *session;
    struct top_screen *screen; /* NULL for plain text */
    struct names *names;
    struct shaper shaper;
    struct tally tally;   /* of the samples since the last update */
    struct tally history; /* of all since the profile began, for the screen to annotate */
    struct top_view view;
    char *trust;
    uint64_t updated_ns, due_ns;
};

#define AT(field) offsetof(struct top_options, field)

static const struct option_spec specs[] = {
    {"delay", 'd', "SECONDS", option_seconds, AT(delay_ns), "between updates (1)"},
    {"half-life", 0, "SECONDS", option_seconds, AT(half_life_ns),
     "the age at which a sample counts half (3)"},
    {"stdio", 0, NULL, option_flag, AT(is_plain), "print tables, as it does without a terminal"},
    {"entries", 'E', "ROWS", option_positive, AT(rows), "the rows of such a table (20)"},
    {"native", 0, NULL, option_flag, AT(shows_interpreters),
     "show an interpreter's own frames beside its language's"},
    {"no-demangle", 0, NULL, option_flag, AT(names.no_demangle), "show names as the linker does"},
    {"full-names", 0, NULL, option_flag, AT(names.full_names),
     "do not shorten the names of C++ and Rust"},
    SHAPE_OPTIONS(AT(shape)),
    {0},
};

static void top_deinit(struct top *top)
{
    top_screen_destroy(top->screen);
    top_view_deinit(&top->view);
    shaper_deinit(&top->shaper);
    tally_deinit(&top->tally);
    tally_deinit(&top->history);
    names_destroy(top->names);
    session_destroy(top->session);
    free(top->trust);
}

/* The command is forked here. Under the full-screen view it must neither take keys nor draw. */
static struct error *create_session(struct top *top, const struct session_settings *settings)
{
    OWNED_FD int nothing = top->options->is_plain ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC);
    int saved[STANDARD_STREAMS];
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        saved[fd] = nothing >= 0 && isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STANDARD_STREAMS) : -1;
        if (saved[fd] >= 0)
            dup2(nothing, fd);
    }
    struct error *error = session_create(settings, &top->session);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (saved[fd] >= 0)
            dup2(saved[fd], fd);
        fd_cleanup(&saved[fd]);
    }
    return error;
}

/* Curses handles these, so the session's threads start with them blocked. */
static void mask_terminal_signals(int how)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGQUIT);
    pthread_sigmask(how, &signals, NULL);
}

static void add_sample(void *context, const struct sample *sample)
{
    struct top *top = context;
    if (!shaper_accepts(&top->shaper, sample->stack))
        return;
    struct sample shown = *sample;
    shown.stack = shaper_shape(&top->shaper, sample->stack);
    struct sink tally = tally_sink(&top->tally);
    tally.sample(tally.context, &shown);
    if (top->screen)
        tally_add(&top->history, &shown);
}

static void forget_profile(struct top *top)
{
    shaper_deinit(&top->shaper);
    tally_deinit(&top->tally);
    tally_deinit(&top->history);
    names_destroy(top->names);
    session_forget(top->session);
    top->shaper.names = top->names =
        names_create(session_profile(top->session), &top->options->names);
}

static void update(struct top *top)
{
    const struct profile *profile = session_profile(top->session);
    uint64_t now = monotonic_ns();
    double passed_ns = MAX(now - top->updated_ns, 1);
    top_view_update(&top->view, &top->tally, top->names, passed_ns / NS_PER_SECOND,
                    exp2(-passed_ns / top->options->half_life_ns));
    tally_deinit(&top->tally);
    top->updated_ns = now;
    top->due_ns = now + top->options->delay_ns;
    if (session_summary(top->session)->samples) {
        OWNED_MEMORY char *headline = trust_headline(session_summary(top->session));
        free(top->trust);
        top->trust = string_format("%" PRIu64 " lost; %s", profile_lost_samples(profile), headline);
    }
}

/* Those that are still in use are opened again, so the limit must leave room for them. */
static void drop_old_binaries(struct top *top)
{
    size_t count = binary_store_count(top->registry->binaries);
    top->binaries_in_use = top->binaries_in_use ?: count;
    if (count <= 2 * top->binaries_in_use + SPARE_BINARIES)
        return;
    sessions_clear(&top->session, 1, top->registry);
    forget_profile(top);
    top->binaries_in_use = 0;
}

static bool is_profile_large(struct top *top)
{
    const struct profile *profile = session_profile(top->session);
    return profile->stacks.count > MAX_STACKS || profile->threads.count > MAX_THREADS;
}

static void print_page(struct top *top)
{
    SCOPED(top_page)
    struct top_page page = top_view_page(&top->view, top->trust, top->options->rows);
    SCOPED(buffer) struct buffer text = {0};
    vector_each (line, &page.lines)
        buffer_put_format(&text, "%s\n", *line);
    buffer_put_text(&text, "\n");
    stream_print(stdout, buffer_text(&text));
}

static void annotate(struct top *top)
{
    const struct top_choice *function = top_view_choice(&top->view);
    if (!function)
        return;
    OWNED_MEMORY char *text = top_annotation(
        &top->history, top->names, top->view.events.items[top->view.event].name, function);
    top_view_show_text(&top->view, text);
}

/* False to quit. */
static bool take_keys(struct top *top, bool *has_changed)
{
    for (enum top_action action; top_screen_next_action(&top->view, &action);) {
        if (action == TOP_QUIT)
            return false;
        if (action == TOP_RESET)
            forget_profile(top);
        if (action == TOP_ANNOTATE)
            annotate(top);
        top_view_act(&top->view, action);
        *has_changed = true;
    }
    return true;
}

/* False when nobody wants to see more. */
static bool show(struct top *top)
{
    bool has_changed = monotonic_ns() >= top->due_ns || is_profile_large(top);
    if (has_changed) {
        update(top);
        drop_old_binaries(top);
    }
    if (is_profile_large(top))
        forget_profile(top);
    if (top->screen && !take_keys(top, &has_changed))
        return false;
    if (has_changed && top->screen)
        top_screen_draw(&top->view, top->trust);
    else if (has_changed)
        print_page(top);
    return !ferror(stdout);
}

static struct error *watch(struct top *top, int signals, struct stop_request *request)
{
    struct pollfd watched[] = {{top->screen ? STDIN_FILENO : -1, POLLIN},
                               {session_fd(top->session), POLLIN},
                               {signals, POLLIN}};
    top->updated_ns = monotonic_ns();
    top->due_ns = top->updated_ns + top->options->delay_ns;
    if (top->screen) {
        top->due_ns = MIN(top->due_ns, top->updated_ns + FIRST_UPDATE_NS);
        top_screen_draw(&top->view, top->trust);
    }
    do {
        poll(watched, ARRAY_COUNT(watched),
             MIN(session_timeout_ms(top->session), milliseconds_until(top->due_ns)));
        TRY(session_step(top->session));
        *request = signals_take(signals);
    } while (!request->signal && session_end(top->session) == SESSION_GOES_ON &&
             !(watched[0].revents & (POLLHUP | POLLERR)) && show(top));
    return NULL;
}

static void say_notes(const struct profile *profile)
{
    for (size_t id = 1; id < profile->notes.count; id++)
        cli_say("%s", profile_text(profile, profile->notes.items[id].text));
}

static struct error *run_session(struct top *top, int signals, int *status)
{
    struct profile *profile = session_profile(top->session);
    top->tally.profile = top->history.profile = top->shaper.profile = profile;
    top->shaper.hidden_flags = top->options->shows_interpreters ? 0 : FRAME_INTERPRETER;
    top->shaper.settings = top->options->shape;
    top->view.has_full_names = top->options->names.full_names;
    top->shaper.names = top->names = names_create(profile, &top->options->names);
    say_notes(profile);
    if (!top->options->is_plain)
        TRY(top_screen_create(&top->screen));
    TRY(session_start(top->session));
    mask_terminal_signals(SIG_UNBLOCK);
    struct stop_request request = {0};
    OWNED(error) struct error *failure = watch(top, signals, &request);
    top_screen_destroy(MOVE(top->screen));
    TRY(session_finish(top->session, request));
    /* What ended by itself leaves its last table on the terminal. */
    if (session_end(top->session) != SESSION_GOES_ON) {
        update(top);
        if (top->view.text.count)
            top_view_act(&top->view, TOP_BACK);
        top_view_act(&top->view, TOP_FIRST);
        print_page(top);
    }
    if (isatty(STDERR_FILENO)) {
        struct hidden_code code = session_hidden_code(top->session);
        trust_say_how_to_name(profile, session_summary(top->session), &code);
    }
    if (session_end(top->session) == SESSION_COMMAND_ENDED && !request.signal)
        *status = session_command_status(top->session);
    return MOVE(failure);
}

static void top_options_init(void *settings)
{
    *(struct top_options *)settings = (struct top_options){.delay_ns = NS_PER_SECOND,
                                                           .half_life_ns = 3 * NS_PER_SECOND,
                                                           .rows = 20,
                                                           .names = {.no_inline = true,
                                                                     .no_lines = true,
                                                                     .no_download = true,
                                                                     .has_fixed_labels = true},
                                                           .record = record_settings_default()};
}

static void top_options_deinit(void *settings)
{
    struct top_options *options = settings;
    record_settings_deinit(&options->record);
    shape_settings_deinit(&options->shape);
}

static struct error *check_top(struct call *call)
{
    struct record_settings *record = &((struct top_options *)call->settings)->record;
    record->targets.all |= !call->operands.count && targets_are_command(&record->targets);
    return record_settings_check(record, &call->operands);
}

static struct error *run_top(struct call *call)
{
    struct top_options *options = call->settings;
    options->is_plain |= !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO);
    TRY(targets_find_named(&options->record.targets));

    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    mask_terminal_signals(SIG_BLOCK);
    SCOPED(code_registry) struct code_registry registry = {0};
    code_registry_init(&registry, NULL);
    SCOPED(top)
    struct top top = {.options = options, .registry = &registry, .trust = string_copy("")};
    TRY(create_session(
        &top, &(struct session_settings){.record = &options->record,
                                         .registry = &registry,
                                         .watcher = {.context = &top, .sample = add_sample}}));
    return run_session(&top, signals, &call->status);
}

COMMAND({
    .name = "top",
    .summary = "show the hottest functions, live",
    .synopsis = "top [OPTIONS] [[--] COMMAND...]",
    .examples = {{"top -p 1234", "a running process"},
                 {"top --no-kernel -- ./app", "a command, by its user code"}},
    .groups = {{specs}, {record_options, AT(record)}},
    .takes_command = true,
    .settings_size = sizeof(struct top_options),
    .init = top_options_init,
    .deinit = top_options_deinit,
    .check = check_top,
    .run = run_top,
});
