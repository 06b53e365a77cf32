#include "cli/view/wait_print.h"

#include "base/clock.h"
#include "cli/view/trust.h"
#include "report/wait_sites.h"

#include <inttypes.h>

static wait_site_rows limited_sites(const struct tally *tally, const struct measure *measure,
                                    struct names *names, const struct flat_settings *settings)
{
    wait_site_rows rows = wait_sites_build(tally, measure, names);
    if (settings->max_rows)
        rows.count = MIN(rows.count, settings->max_rows);
    while (rows.count && weight_percent(rows.items[rows.count - 1].weight, measure->total) <
                             settings->min_percent)
        rows.count--;
    return rows;
}

static const char *label_of(struct names *names, routine_id routine)
{
    return routine ? names_label(names, routine) : "";
}

static void print_column(const char *text, int width)
{
    if (width)
        printf("%-*s  ", width, text);
}

/* A column that nothing fills has none. */
static int widen(int width, const char *title, const char *text)
{
    return *text ? (int)MAX(MAX(strlen(title), strlen(text)), (size_t)width) : width;
}

void wait_print_sites(const struct tally *tally, const struct measure *measure, struct names *names,
                      const struct flat_settings *settings)
{
    static const char kernel_title[] = "Waits in", call_title[] = "System call";
    OWNED_VECTOR wait_site_rows rows = limited_sites(tally, measure, names, settings);
    int kernel_width = 0, call_width = 0;
    vector_each (row, &rows) {
        kernel_width = widen(kernel_width, kernel_title, label_of(names, row->site.kernel));
        call_width = widen(call_width, call_title, wait_site_system_call(names, &row->site));
    }
    printf("%7s %9s %8s  ", "Share", "Time", "Samples");
    print_column(kernel_title, kernel_width);
    print_column(call_title, call_width);
    puts("Called from");
    vector_each (row, &rows) {
        const struct wait_site *site = &row->site;
        printf("%6.2f%% %9s %8" PRIu64 "  ", weight_percent(row->weight, measure->total),
               duration_format(row->weight.period).text, row->weight.samples);
        print_column(label_of(names, site->kernel), kernel_width);
        print_column(wait_site_system_call(names, site), call_width);
        for (size_t i = 0; i < WAIT_SITE_CALLERS && site->callers[i]; i++)
            printf("%s%s", i ? " < " : "", label_of(names, site->callers[i]));
        puts(site->callers[0] || site->kernel ? "" : "[unknown]");
    }
}

json_t *wait_sites_json(const struct tally *tally, const struct measure *measure,
                        struct names *names, const struct flat_settings *settings)
{
    OWNED_VECTOR wait_site_rows rows = limited_sites(tally, measure, names, settings);
    json_t *list = json_array();
    vector_each (row, &rows) {
        json_t *callers = json_array();
        for (size_t i = 0; i < WAIT_SITE_CALLERS && row->site.callers[i]; i++)
            json_array_append_new(callers, json_text(label_of(names, row->site.callers[i])));
        json_array_append_new(
            list,
            json_pack("{so so so so so}", "kernel", json_text(label_of(names, row->site.kernel)),
                      "system_call", json_text(wait_site_system_call(names, &row->site)), "callers",
                      callers, "samples", json_count(row->weight.samples), "period",
                      json_count(row->weight.period)));
    }
    return list;
}

static void print_stack(const struct profile *profile, struct names *names, const char *title,
                        stack_id stack, bool is_wait)
{
    SCOPED(buffer) struct buffer text = {0};
    wait_put_stack(profile, names, stack, is_wait, &text);
    if (stack)
        printf("%12s%-11s%s\n", "", title, buffer_text(&text));
}

void wait_print(const struct wait_log *log, struct names *names, const struct logged_wait *wait)
{
    const struct profile *profile = log->profile;
    const struct thread *thread = &profile->threads.items[wait->thread];
    printf("%10s  ", duration_format(wait->end_ns - wait->start_ns).text);
    print_clean(profile_text(profile, thread->comm), 0, stdout);
    printf(" %d, from %" PRIu64 ".%06" PRIu64, thread->tid, wait->start_ns / NS_PER_SECOND,
           wait->start_ns % NS_PER_SECOND / 1000);
    if (wait->runnable_ns)
        printf("; runnable for the last %s", duration_format(wait->runnable_ns).text);
    puts(wait->stack ? "" : "; no stack");
    print_stack(profile, names, "waited in", wait->stack, true);
    if (!wait->waker.tid) {
        if (wait->runnable_ns)
            printf("%12s%-11sa timer, a device or a task out of sight\n", "", "woken by");
        return;
    }
    printf("%12s%-11s", "", "woken by");
    print_clean(profile_text(profile, wait->waker.comm), 0, stdout);
    printf(" %d\n", wait->waker.tid);
    print_stack(profile, names, "  in", wait->waker.stack, false);
    print_stack(profile, names, "  after", wait_log_meanwhile(log, names, wait), false);
}

void wait_print_json(const struct wait_log *log, struct script *script,
                     const struct logged_wait *wait)
{
    const struct profile *profile = log->profile;
    const struct thread *thread = &profile->threads.items[wait->thread];
    uint64_t duration_ns = wait->end_ns - wait->start_ns;
    json_t *waker = waker_json(profile, &wait->waker);
    if (wait->waker.tid) {
        json_object_set_new(waker, "frames", script_frames_json(script, wait->waker.stack));
        json_object_set_new(
            waker, "meanwhile",
            script_frames_json(script, wait_log_meanwhile(log, script->names, wait)));
    }
    SCOPED(buffer) struct buffer text = {0};
    json_put(
        json_pack("{so so si si so so so ss so}", "start_ns", json_count(wait->start_ns),
                  "duration_ns", json_count(duration_ns), "pid", thread->pid, "tid", thread->tid,
                  "comm", json_text(profile_text(profile, thread->comm)), "waker", waker,
                  "runnable_ns",
                  wait->runnable_ns ? json_count(MIN(wait->runnable_ns, duration_ns)) : json_null(),
                  "stop", stop_name(wait->stop), "frames", script_frames_json(script, wait->stack)),
        &text);
    fwrite(text.items, 1, text.count, stdout);
}
