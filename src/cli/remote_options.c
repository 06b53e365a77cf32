#include "cli/remote_options.h"

#include "cli/cli.h"
#include "remote/app.h"

static struct error *parse_address(const char *text, void *target)
{
    return address_parse(target, text);
}

static struct error *parse_silence(const char *text, void *target)
{
    TRY(option_seconds(text, target));
    return *(uint64_t *)target < NS_PER_SECOND ? error_usage("it must be a second or more") : NULL;
}

static struct error *parse_app(const char *text, void *target)
{
    *(const char **)target = text;
    return app_check_name(text);
}

#define AT(field) offsetof(struct remote_settings, field)

const struct option_spec remote_options[] = {
    {"remote", 0, "URL", parse_address, AT(address),
     "do it on ssh://[USER@]HOST[:PORT] or adb://[SERIAL]", .section = SECTION_REMOTE},
    {"prepare", 0, NULL, option_flag, AT(prepare),
     "relax the target's limits on profiling for this run"},
    {"sudo", 0, NULL, option_flag, AT(sudo), "run as root on the target"},
    {"remote-timeout", 0, "SECONDS", parse_silence, AT(silence_ns),
     "give up a connection that is silent for this long (30)"},
    {0},
};

const struct option_spec remote_app_options[] = {
    {"app", 0, "PACKAGE", parse_app, AT(app),
     "an Android app's processes; it is started if need be", .section = SECTION_REMOTE},
    {"no-start", 0, NULL, option_flag, AT(no_start),
     "with --app: wait until something else starts it"},
    {"simpleperf", 0, NULL, option_flag, AT(by_simpleperf),
     "with record --app: by the phone's simpleperf, for a profileable app"},
    {0},
};

struct error *remote_settings_check(const struct remote_settings *settings)
{
    if ((settings->no_start || settings->by_simpleperf) && !settings->app)
        return error_usage("%s needs --app", settings->no_start ? "--no-start" : "--simpleperf");
    const char *given = settings->app          ? "--app"
                        : settings->prepare    ? "--prepare"
                        : settings->sudo       ? "--sudo"
                        : settings->silence_ns ? "--remote-timeout"
                                               : NULL;
    return given && !settings->address.url ? error_usage("%s needs --remote", given) : NULL;
}

void remote_settings_deinit(struct remote_settings *settings)
{
    address_deinit(&settings->address);
}

static void say(const char *line)
{
    cli_say("%s", line);
}

static void say_nothing(const char *line)
{
    (void)line;
}

struct connection_hooks remote_hooks(int signals, bool is_quiet)
{
    return (struct connection_hooks){.signals = signals,
                                     .say = say,
                                     .progress =
                                         !is_quiet && isatty(STDERR_FILENO) ? say : say_nothing};
}
