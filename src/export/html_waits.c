#include "export/html_waits.h"

#include "export/html_facts.h"
#include "report/wait_sites.h"

enum { MAX_WAITS = 1000 };

static json_t *stack_json(const struct profile *profile, struct names *names, stack_id stack,
                          bool is_wait)
{
    SCOPED(buffer) struct buffer text = {0};
    wait_put_stack(profile, names, stack, is_wait, &text);
    return html_facts_text(buffer_text(&text));
}

static json_t *html_waker(const struct wait_log *log, struct names *names,
                          const struct logged_wait *wait)
{
    const struct profile *profile = log->profile;
    if (!wait->waker.tid)
        return json_null();
    return json_pack("{si so so so}", "tid", wait->waker.tid, "name",
                     html_facts_text(profile_text(profile, wait->waker.comm)), "stack",
                     stack_json(profile, names, wait->waker.stack, false), "meanwhile",
                     stack_json(profile, names, wait_log_meanwhile(log, names, wait), false));
}

json_t *html_waits(const struct wait_log *log, struct names *names, uint64_t start_ns)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(log->waits.count, MAX_WAITS); i++) {
        const struct logged_wait *wait = &log->waits.items[i];
        json_array_append_new(list,
                              json_pack("{si so so so so so}", "tid",
                                        log->profile->threads.items[wait->thread].tid, "startNs",
                                        json_count(wait->start_ns - MIN(start_ns, wait->start_ns)),
                                        "lengthNs", json_count(wait->end_ns - wait->start_ns),
                                        "runnableNs", json_count(wait->runnable_ns), "stack",
                                        stack_json(log->profile, names, wait->stack, true), "waker",
                                        html_waker(log, names, wait)));
    }
    return list;
}
