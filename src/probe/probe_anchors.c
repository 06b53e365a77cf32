#include "probe/probe_anchors.h"

#include "os/proc.h"

void probe_anchors_add(struct probe_anchors *anchors, const struct event_list *events, int32_t pid)
{
    probe_anchors_remove(anchors, pid);
    id_list *fds = NEW(id_list);
    map_set_pointer(&anchors->fds_by_pid, pid, fds);
    vector_each (event, events) {
        struct perf_event_attr attr = {
            .type = event->attr.type, .config = event->attr.config, .disabled = true};
        int fd = event->is_probe ? event_open(&attr, pid, -1, -1, 0) : -1;
        if (fd >= 0)
            vector_push(fds, fd);
    }
}

static void close_anchors(id_list *fds)
{
    if (!fds)
        return;
    vector_each (fd, fds)
        close(*fd);
    vector_free(fds);
    free(fds);
}

void probe_anchors_remove(struct probe_anchors *anchors, int32_t pid)
{
    close_anchors(map_get_pointer(&anchors->fds_by_pid, pid));
    map_set(&anchors->fds_by_pid, pid, 0);
}

void probe_anchors_deinit(struct probe_anchors *anchors)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&anchors->fds_by_pid, &position));)
        close_anchors(map_entry_pointer(entry));
    map_deinit(&anchors->fds_by_pid);
}
