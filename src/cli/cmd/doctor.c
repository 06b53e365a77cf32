#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "perf/checkup.h"

enum { TITLE_WIDTH = 24 };

/* An obstacle's message, in its two parts. Both are NULL where all is well. */
struct diagnosis {
    char *cause;
    const char *remedy;
};

static void diagnosis_deinit(struct diagnosis *diagnosis)
{
    free(diagnosis->cause);
}

static struct diagnosis diagnose(const struct check *check)
{
    if (!check->obstacle)
        return (struct diagnosis){0};
    char *cause = text_clean(check->obstacle->message, TEXT_FOR_TERMINAL);
    char *end = strstr(cause, "; ");
    if (end)
        *end = 0;
    return (struct diagnosis){.cause = cause, .remedy = end ? end + strlen("; ") : NULL};
}

static void print_check(const struct check *check)
{
    SCOPED(diagnosis) struct diagnosis diagnosis = diagnose(check);
    if (diagnosis.cause) {
        printf("NO  %-*s %s\n", TITLE_WIDTH, check->title, diagnosis.cause);
    } else if (check->finding) {
        OWNED_MEMORY char *finding = text_clean(check->finding, TEXT_FOR_TERMINAL);
        printf("ok  %-*s %s\n", TITLE_WIDTH, check->title, finding);
    } else {
        printf("ok  %s\n", check->title);
    }
    if (diagnosis.remedy)
        printf("    %-*s remedy: %s\n", TITLE_WIDTH, "", diagnosis.remedy);
}

static json_t *check_json(const struct check *check)
{
    SCOPED(diagnosis) struct diagnosis diagnosis = diagnose(check);
    return json_pack("{ss sb so so so}", "name", check->key, "ok", !check->obstacle, "finding",
                     json_text(check->finding), "obstacle", json_text(diagnosis.cause), "remedy",
                     json_text(diagnosis.remedy));
}

static const struct option_spec specs[] = {
    {"json", 0, NULL, option_flag, 0, "print JSON"},
    {0},
};

static const struct remote_support remote = {0};

static struct error *run_doctor(struct call *call)
{
    bool as_json = *(const bool *)call->settings;
    SCOPED(checkup) struct checkup checkup;
    checkup_init(&checkup);
    if (!as_json) {
        vector_each (check, &checkup)
            print_check(check);
        return NULL;
    }
    json_t *checks = json_array();
    vector_each (check, &checkup)
        json_array_append_new(checks, check_json(check));
    json_write_line(json_pack("{so}", "checks", checks), stdout);
    return NULL;
}

COMMAND({
    .name = "doctor",
    .summary = "say what this machine allows, and how to allow the rest",
    .synopsis = "doctor [--json]",
    .examples = {{"doctor", "this machine"}, {"doctor --remote adb://", "a phone"}},
    .groups = {{specs}},
    .remote = &remote,
    .settings_size = sizeof(bool),
    .run = run_doctor,
});
