#include "session/pauses.h"

void pauses_set(struct pauses *pauses, bool is_paused, uint64_t now_ns)
{
    if (is_paused == pauses->is_paused)
        return;
    if (!pauses->has_paused) {
        vector_push(&pauses->sampled, (struct time_window){0});
        pauses->first_ns = now_ns;
    }
    pauses->has_paused = true;
    pauses->is_paused = is_paused;
    struct time_window *last = &pauses->sampled.items[pauses->sampled.count - 1];
    /* A wall clock can be set back, and the windows must stay in order. */
    if (is_paused) {
        pauses->last_ns = last->end_ns = MAX(now_ns, last->start_ns);
    } else {
        now_ns = MAX(now_ns, last->end_ns);
        pauses->paused_ns += now_ns - last->end_ns;
        vector_push(&pauses->sampled,
                    (struct time_window){.start_ns = now_ns, .end_ns = UINT64_MAX});
    }
}

void pauses_pass(const struct pauses *pauses, const struct profile *profile,
                 const struct sample *sample, const struct sink *sink)
{
    /* What is in the heap is there whenever it is looked at. */
    if (!pauses->has_paused || event_unit(&profile->events.items[sample->event]) == UNIT_BYTES)
        sink->sample(sink->context, sample);
    else
        windows_pass(&pauses->sampled, profile, sample, sink);
}

void pauses_describe(const struct pauses *pauses, struct profile *profile, uint64_t now_ns)
{
    if (!pauses->has_paused)
        return;
    uint64_t paused_ns =
        pauses->paused_ns + (pauses->is_paused ? now_ns - MIN(pauses->last_ns, now_ns) : 0);
    OWNED_MEMORY char *text =
        string_format("sampling was paused for %s", duration_format(paused_ns).text);
    struct note note = {.time_ns = pauses->first_ns, .end_ns = now_ns, .cpu = -1};
    note.kind = profile_intern(profile, "paused");
    note.text = profile_intern(profile, text);
    (void)row_set_intern(&profile->notes, note);
}

void pauses_deinit(struct pauses *pauses)
{
    vector_free(&pauses->sampled);
}
