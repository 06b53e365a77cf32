#include "report/sample_log.h"

void sample_log_add(struct sample_log *log, const struct sample *sample)
{
    tally_add(&log->by_event, &(struct sample){.period = sample->period,
                                               .event = sample->event,
                                               .repeats = sample->repeats});
    vector_push(&log->samples,
                (struct logged_sample){.time_ns = sample->time_ns,
                                       .weight = weight_of_sample(log->by_event.profile, sample),
                                       .stack = sample->stack,
                                       .thread = sample->thread,
                                       .event = sample->event,
                                       .stop = sample->stop});
}

static void add_from_sink(void *log, const struct sample *sample)
{
    sample_log_add(log, sample);
}

struct sink sample_log_sink(struct sample_log *log)
{
    return (struct sink){.context = log, .sample = add_from_sink};
}

void sample_log_deinit(struct sample_log *log)
{
    tally_deinit(&log->by_event);
    vector_free(&log->samples);
}
