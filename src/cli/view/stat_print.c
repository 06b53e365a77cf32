#include "cli/view/stat_print.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "perf/obstacle.h"
#include "stat/stat_metric.h"

#include <inttypes.h>
#include <math.h>

enum { THREAD_WIDTH = 23, VALUE_WIDTH = 18, MIN_NAME_WIDTH = 24, METRIC_WIDTH = 33 };

/* One row, with all that any format shows of it. */
struct line {
    const struct stat_sheet *sheet;
    const struct stat_row *row;
    const struct event_spec *event;
    const char *absence; /* why it has no value, or NULL */
    double value;        /* in the event's unit; clocks in nanoseconds */
    struct stat_metric metric;
    double running_percent;
};

static bool has_spread(const struct stat_sheet *sheet)
{
    return sheet->table->elapsed_ns.count > 1;
}

static struct line line_of(const struct stat_sheet *sheet, const struct stat_format *format,
                           const stat_rows *rows, const struct stat_row *row)
{
    const struct event_list *events = &sheet->plan->settings->events;
    struct line line = {.sheet = sheet, .row = row, .event = &events->items[row->key.event]};
    line.absence = !sheet->plan->is_supported.items[row->key.event] ? "<not supported>"
                   : !row->is_counted                               ? "<not counted>"
                                                                    : NULL;
    line.value = (format->is_raw ? row->raw : row->value) * (line.event->scale ?: 1);
    line.metric = stat_metric_of(row, rows, events, sheet->table->elapsed_ns.mean);
    line.running_percent = row->enabled_ns ? 100 * row->running_ns / row->enabled_ns : 100;
    return line;
}

static const char *unit_shown(const struct line *line)
{
    return event_counts_time(&line->event->attr) ? "msec" : line->event->unit;
}

static char *value_text(const struct line *line)
{
    if (line->absence)
        return string_copy(line->absence);
    if (event_counts_time(&line->event->attr))
        return string_format("%.2f", line->value / NS_PER_MS);
    return string_format("%.*f", line->event->scale ? 2 : 0, line->value);
}

static char *with_thousands(const char *number)
{
    size_t digits = strspn(number, "0123456789");
    struct buffer text = {0};
    for (size_t at = 0; number[at]; at++) {
        if (at && at < digits && (digits - at) % 3 == 0)
            buffer_put_text(&text, ",");
        buffer_put(&text, number + at, 1);
    }
    return buffer_text(&text);
}

static char *thread_text(const struct stat_row *row)
{
    OWNED_MEMORY char *comm = text_clean(row->comm, TEXT_FOR_TERMINAL);
    return string_format("%s-%d", *comm ? comm : "thread", row->key.tid);
}

static double seconds(double ns)
{
    return ns / NS_PER_SECOND;
}

static void put_text_prefix(const struct line *line, struct buffer *out)
{
    if (line->sheet->interval_end_ns)
        buffer_put_format(out, "%14.9f ", seconds(line->sheet->interval_end_ns));
    if (line->row->key.tid >= 0) {
        OWNED_MEMORY char *thread = thread_text(line->row);
        buffer_put_format(out, "%*s ", THREAD_WIDTH, thread);
    }
    if (line->row->key.cpu >= 0)
        buffer_put_format(out, "CPU%-4d ", line->row->key.cpu);
}

static char *metric_text(struct stat_metric metric)
{
    if (!metric.unit)
        return string_copy("");
    return string_format(metric.is_percent ? "# %7.2f%% %s" : "# %8.3f %s", metric.value,
                         metric.unit);
}

static void put_text_line(const struct line *line, int name_width, struct buffer *out)
{
    put_text_prefix(line, out);
    OWNED_MEMORY char *value = value_text(line);
    OWNED_MEMORY char *grouped = with_thousands(value);
    OWNED_MEMORY char *name = text_clean(line->event->name, TEXT_FOR_TERMINAL);
    OWNED_MEMORY char *metric = metric_text(line->metric);
    buffer_put_format(out, "%*s %-4s %-*s %-*s", VALUE_WIDTH, grouped, unit_shown(line), name_width,
                      name, METRIC_WIDTH, metric);
    if (has_spread(line->sheet) && !line->absence)
        buffer_put_format(out, " ( +- %5.2f%% )", 100 * line->row->spread);
    if (line->row->running_ns < line->row->enabled_ns)
        buffer_put_format(out, " (%.2f%%)", line->running_percent);
    while (out->items[out->count - 1] == ' ')
        out->count--;
    buffer_put_text(out, "\n");
}

static void put_ids(struct buffer *out, const char *noun, const id_list *ids)
{
    vector_each (id, ids)
        buffer_put_format(out, "%s%d", id == ids->items ? noun : ",", *id);
}

static void put_heading(const struct stat_sheet *sheet, struct buffer *out)
{
    const struct stat_settings *settings = sheet->plan->settings;
    const struct targets *targets = &settings->targets;
    SCOPED(buffer) struct buffer what = {0};
    put_ids(&what, " process ", &targets->pids);
    put_ids(&what, " thread ", &targets->tids);
    if (targets->cgroup)
        buffer_put_format(&what, " the cgroup %s", targets->cgroup);
    else if (targets_are_cpus(targets))
        buffer_put_text(&what, cpus_count(&targets->cpus) ? " the chosen CPUs" : " all CPUs");
    for (char *const *word = settings->command; targets_are_command(targets) && *word; word++)
        buffer_put_format(&what, "%s%s%s", word == settings->command ? " '" : " ", *word,
                          word[1] ? "" : "'");
    buffer_put_text(out, "\n Counts for");
    text_put_clean(out, buffer_text(&what), TEXT_FOR_TERMINAL);
    if (has_spread(sheet))
        buffer_put_format(out, " (mean of %" PRIu64 " runs)", sheet->table->elapsed_ns.count);
    buffer_put_text(out, ":\n\n");
}

static void put_time(struct buffer *out, const struct stat_mean *ns, const char *what)
{
    buffer_put_format(out, "%*.9f seconds %s", VALUE_WIDTH, seconds(ns->mean), what);
    if (ns->count > 1 && ns->mean)
        buffer_put_format(out, " ( +- %.2f%% )", 100 * stat_mean_standard_error(ns) / ns->mean);
    buffer_put_text(out, "\n");
}

static void put_text(const struct stat_sheet *sheet, const struct line *lines, size_t count,
                     struct buffer *out)
{
    size_t name_width = MIN_NAME_WIDTH;
    vector_each (event, &sheet->plan->settings->events)
        name_width = MAX(name_width, strlen(event->name));
    if (!sheet->interval_end_ns)
        put_heading(sheet, out);
    for (size_t i = 0; i < count; i++)
        put_text_line(&lines[i], name_width, out);
    if (sheet->interval_end_ns)
        return;
    buffer_put_text(out, "\n");
    put_time(out, &sheet->table->elapsed_ns, "time elapsed");
    if (sheet->has_command_times) {
        put_time(out, &sheet->table->user_ns, "user");
        put_time(out, &sheet->table->system_ns, "sys");
    }
    if (sheet->plan->kernel_obstacle)
        buffer_put_format(out,
                          "\n Switches and migrations happen in the kernel. To count them, %s\n",
                          obstacle_remedy(sheet->plan->kernel_obstacle));
    buffer_put_text(out, "\n");
}

struct csv {
    struct buffer *out;
    const char *separator;
};

/* Takes @p text. A spreadsheet runs a cell that starts like a formula, unless ' comes first. */
static void put_cell(const struct csv *csv, char *text)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    free(text);
    char first = clean[strspn(clean, " ")];
    bool is_quoted = strpbrk(clean, "\",;") || strstr(clean, csv->separator);
    buffer_put_text(csv->out, is_quoted ? "\"" : "");
    buffer_put_text(csv->out, first && strchr("=+-@", first) ? "'" : "");
    for (const char *at = clean; *at; at++)
        buffer_put(csv->out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    buffer_put_text(csv->out, is_quoted ? "\"" : "");
    buffer_put_text(csv->out, csv->separator);
}

static void put_csv_line(const struct line *line, const struct csv *csv)
{
    const struct stat_row *row = line->row;
    if (line->sheet->interval_end_ns)
        put_cell(csv, string_format("%.9f", seconds(line->sheet->interval_end_ns)));
    if (row->key.tid >= 0)
        put_cell(csv, thread_text(row));
    if (row->key.cpu >= 0)
        put_cell(csv, string_format("CPU%d", row->key.cpu));
    put_cell(csv, value_text(line));
    put_cell(csv, string_copy(unit_shown(line)));
    put_cell(csv, string_copy(line->event->name));
    if (has_spread(line->sheet))
        put_cell(csv, string_format("%.2f%%", 100 * row->spread));
    put_cell(csv, string_format("%.0f", row->running_ns));
    put_cell(csv, string_format("%.2f", line->running_percent));
    put_cell(csv, line->metric.unit ? string_format("%.3f", line->metric.value) : string_copy(""));
    put_cell(csv, string_copy(line->metric.unit ?: ""));
    csv->out->count -= strlen(csv->separator);
    buffer_put_text(csv->out, "\n");
}

static json_t *json_rounded(double number)
{
    return json_count(number < 0x1p63 ? (uint64_t)round(number) : UINT64_MAX);
}

static json_t *line_json(const struct line *line)
{
    const struct stat_row *row = line->row;
    json_t *value = line->absence        ? json_null()
                    : line->event->scale ? json_real(line->value)
                                         : json_rounded(line->value);
    json_t *counter = json_pack(
        "{so so so so so sb so}", "event", json_text(line->event->name), "value", value,
        "enabled_ns", json_rounded(row->enabled_ns), "running_ns", json_rounded(row->running_ns),
        "raw", line->absence ? json_null() : json_rounded(row->raw), "supported",
        line->sheet->plan->is_supported.items[row->key.event], "unit",
        json_text(event_counts_time(&line->event->attr) ? "ns" : line->event->unit));
    if (row->key.cpu >= 0)
        json_object_set_new(counter, "cpu", json_integer(row->key.cpu));
    if (row->key.tid >= 0) {
        json_object_set_new(counter, "tid", json_integer(row->key.tid));
        json_object_set_new(counter, "comm", json_text(row->comm));
    }
    if (has_spread(line->sheet))
        json_object_set_new(counter, "spread_percent", json_real(100 * row->spread));
    if (line->metric.unit) {
        OWNED_MEMORY char *unit =
            string_format("%s%s", line->metric.is_percent ? "% " : "", line->metric.unit);
        json_object_set_new(counter, "metric",
                            json_pack("{sf ss}", "value", line->metric.value, "unit", unit));
    }
    return counter;
}

static void put_json(const struct stat_sheet *sheet, const struct line *lines, size_t count,
                     struct buffer *out)
{
    const struct stat_table *table = sheet->table;
    json_t *counters = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(counters, line_json(&lines[i]));
    json_t *all = json_pack("{so so}", "counters", counters, "elapsed_ns",
                            json_rounded(table->elapsed_ns.mean));
    if (sheet->interval_end_ns)
        json_object_set_new(all, "time_ns", json_count(sheet->interval_end_ns));
    else
        json_object_set_new(all, "runs", json_count(table->elapsed_ns.count));
    if (sheet->has_command_times) {
        json_object_set_new(all, "user_ns", json_rounded(table->user_ns.mean));
        json_object_set_new(all, "system_ns", json_rounded(table->system_ns.mean));
    }
    json_put(all, out);
    buffer_put_text(out, "\n");
}

void stat_print(const struct stat_sheet *sheet, const struct stat_format *format, FILE *out)
{
    OWNED_VECTOR stat_rows rows = stat_table_rows(sheet->table);
    OWNED_VECTOR VECTOR(struct line) lines = {0};
    /* As in perf: most threads of a machine sleep. */
    bool omits_zeros = sheet->plan->settings->targets.by_thread;
    vector_each (row, &rows)
        if (!omits_zeros || row->value > 0)
            vector_push(&lines, line_of(sheet, format, &rows, row));
    SCOPED(buffer) struct buffer text = {0};
    if (format->is_json) {
        put_json(sheet, lines.items, lines.count, &text);
    } else if (format->separator) {
        vector_each (line, &lines)
            put_csv_line(line, &(struct csv){.out = &text, .separator = format->separator});
    } else {
        put_text(sheet, lines.items, lines.count, &text);
    }
    fputs(buffer_text(&text), out);
    fflush(out);
}
