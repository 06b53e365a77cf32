#include "import/perf_data.h"

#include "base/sort.h"
#include "base/text.h"
#include "import/perf_header.h"
#include "record/pipeline.h"

enum { FIRST_TOOL_TYPE = 64, FINISHED_ROUND = 68, RELEASE_BYTES = 16 << 20 };

struct pending {
    uint64_t time_ns;
    struct span raw;
};

struct importer {
    const struct mapped_file *file;
    struct perf_header header;
    struct knowledge knowledge;
    struct pipeline *pipeline;
    VECTOR(event_id) events;
    VECTOR(struct pending) pending;
    uint64_t newest_ns, newest_of_last_round_ns;
    size_t released;
};

static void importer_deinit(struct importer *importer)
{
    pipeline_destroy(importer->pipeline);
    knowledge_deinit(&importer->knowledge);
    perf_header_deinit(&importer->header);
    vector_free(&importer->events);
    vector_free(&importer->pending);
}

bool perf_data_recognise(struct span bytes)
{
    return span_starts_with(bytes, "PERFILE2", 8);
}

static bool parse(struct importer *importer, struct span raw, struct record *record)
{
    const struct perf_header *header = &importer->header;
    size_t index =
        map_get(&header->indexes_by_id, record_event_id(&header->attrs.items[0].attr, raw));
    index -= index > 0;
    bool is_whole = record_parse(&header->attrs.items[index].attr, raw, record);
    record->event = importer->events.items[index];
    return is_whole;
}

static void deliver(struct importer *importer, struct span raw)
{
    struct record record;
    parse(importer, raw, &record);
    if (record.kind == RECORD_MAP && !record.map.build_id.size) {
        const char *path = record_text(&record);
        record.map.build_id = perf_header_build_id(
            &importer->header,
            text_starts_with(path, "[kernel.kallsyms]") ? "[kernel.kallsyms]" : path);
    }
    pipeline_push(importer->pipeline, &record);
}

static void deliver_until(struct importer *importer, uint64_t time_ns)
{
    struct pending *all = importer->pending.items;
    sort_by_leading_key(all, importer->pending.count, sizeof *all);
    size_t done = 0;
    for (; done < importer->pending.count && all[done].time_ns <= time_ns; done++)
        deliver(importer, all[done].raw);
    importer->pending.count -= done;
    if (done)
        memmove(all, all + done, importer->pending.count * sizeof *all);
}

/* perf ends a round when it has read every ring: nothing later is older than the round before. */
static void finish_round(struct importer *importer, size_t offset)
{
    deliver_until(importer, importer->newest_of_last_round_ns);
    importer->newest_of_last_round_ns = importer->newest_ns;
    struct span file = importer->file->span;
    vector_each (pending, &importer->pending)
        offset = MIN(offset, (size_t)(pending->raw.bytes - file.bytes));
    if (offset > importer->released + RELEASE_BYTES) {
        mapped_file_release(importer->file,
                            span_slice(file, importer->released, offset - importer->released));
        importer->released = offset;
    }
}

/* Returns the offset of a damaged record, or 0. */
static size_t read_records(struct importer *importer)
{
    for (struct cursor data = cursor_over(importer->header.data); data.left;) {
        size_t offset = data.at - importer->file->span.bytes;
        struct cursor header = data;
        uint32_t type = cursor_u32(&header);
        cursor_u16(&header);
        struct span raw = cursor_take(&data, cursor_u16(&header));
        struct record record;
        if (raw.size < 8)
            return offset;
        if (type == FINISHED_ROUND)
            finish_round(importer, offset);
        if (type >= FIRST_TOOL_TYPE)
            continue;
        if (!parse(importer, raw, &record))
            return offset;
        importer->newest_ns = MAX(importer->newest_ns, record.time_ns);
        vector_push(&importer->pending, (struct pending){record.time_ns, raw});
    }
    return 0;
}

struct error *perf_data_read(const struct mapped_file *file, const char *path,
                             const struct name_settings *settings, struct profile *profile,
                             const struct sink *sink)
{
    SCOPED(importer) struct importer importer = {file};
    knowledge_init(&importer.knowledge, settings);
    TRY(error_wrap(perf_header_read(&importer.header, file->span, profile), "%s", path));
    vector_each (attr, &importer.header.attrs)
        vector_push(&importer.events,
                    pipeline_add_event(profile, attr->name, &attr->attr, importer.events.count));
    importer.pipeline = pipeline_create(
        &(struct pipeline_settings){profile, &importer.knowledge, *sink, importer.header.machine});
    size_t damaged_at = read_records(&importer);
    deliver_until(&importer, UINT64_MAX);
    if (damaged_at && !profile->damage)
        profile->damage =
            string_format("%s is damaged at offset %zu: a record is too short", path, damaged_at);
    return NULL;
}
