#include "import/perf_data.h"

#include "base/clock.h"
#include "import/perf_feed.h"
#include "import/perf_part.h"

#include <sys/stat.h>

#define BIG_ENDIAN_MAGIC "2ELIFREP"
#define ANCIENT_MAGIC "PERFFILE"

/* How many records are read of one part before the next is chosen. */
enum { BATCH_RECORDS = 64 };
/* Of records that wait for their turn. Beyond it they are mapped twice. */
enum { MAX_MAPPED_BYTES = 32 << 20 };

struct importer {
    struct perf_header header;
    struct perf_parts parts;
    struct code_registry registry;
    struct simpleperf simpleperf;
    struct perf_order order;
    struct perf_feed feed;
    uint64_t unknown_records;
    bool has_samples;
};

static void importer_deinit(struct importer *importer)
{
    simpleperf_deinit(&importer->simpleperf);
    code_registry_deinit(&importer->registry);
    perf_header_deinit(&importer->header);
    perf_parts_deinit(&importer->parts);
}

bool perf_data_recognise(struct span bytes)
{
    return span_starts_with(bytes, PERF_MAGIC, 8) || span_starts_with(bytes, BIG_ENDIAN_MAGIC, 8) ||
           span_starts_with(bytes, ANCIENT_MAGIC, 8);
}

static void deliver(void *context, const struct stored_record *record)
{
    perf_feed_push(&((struct importer *)context)->feed, record);
}

static void report_damage(struct profile *profile, const struct perf_part *part, const uint8_t *at,
                          const char *damage)
{
    profile->interrupted = true;
    if (!profile->damage)
        profile->damage = string_format("%s is damaged at offset %zu: %s", part->path,
                                        (size_t)(at - part->file.span.bytes), damage);
}

/* False for a sample of an event that the file does not describe. */
static bool find_attr(const struct perf_header *header, const struct raw_record *raw,
                      uint16_t *index)
{
    uint64_t id = header->attrs.count > 1 && header->indexes_by_id.count
                      ? record_event_id(&header->attrs.items[0].attr, raw->bytes)
                      : 0;
    uint64_t number = id ? map_get(&header->indexes_by_id, id) : 1;
    *index = number - (number > 0);
    return number || raw->type != PERF_RECORD_SAMPLE;
}

/* A record without a time stays behind its neighbour, which is likely to be from its ring. */
static uint64_t sorting_time(struct perf_part *part, const struct perf_event_attr *attr,
                             const struct record *record)
{
    if ((attr->sample_type & PERF_SAMPLE_TIME) &&
        (attr->sample_id_all || record->kind == RECORD_SAMPLE))
        part->last_ns = record->time_ns;
    return part->last_ns;
}

static const char *add_kernel_record(struct importer *importer, struct perf_part *part,
                                     const struct raw_record *raw)
{
    const struct perf_header *header = &importer->header;
    if (!header->attrs.count)
        return "a record comes before any event is described";
    struct stored_record stored = {.bytes = raw->bytes.bytes, .size = raw->bytes.size};
    bool is_described = find_attr(header, raw, &stored.attr);
    const struct perf_event_attr *attr = &header->attrs.items[stored.attr].attr;
    struct record record;
    if (is_described && !record_parse(attr, raw->bytes, &record))
        return "a record is too short for its fields";
    if (!is_described || record.kind == RECORD_UNKNOWN) {
        importer->unknown_records++;
        return NULL;
    }
    importer->has_samples |= record.kind == RECORD_SAMPLE;
    if (record.kind == RECORD_MAP && !header->has_machine)
        machine_clues_add_map(&importer->feed.clues, &record);
    bool precedes_data = part->stream.data.bytes == header->features[FEATURE_INIT_MAP].bytes;
    stored.time_ns = precedes_data ? 0 : sorting_time(part, attr, &record);
    if (raw->is_transient)
        stored.bytes = memory_copy(stored.bytes, stored.size);
    else
        pager_hold(stored.pager = part->pager, raw->bytes);
    perf_order_push(&importer->order, &stored);
    return NULL;
}

static const char *add_tool_record(struct importer *importer, const struct raw_record *raw)
{
    bool is_simpleperf = importer->header.is_simpleperf && raw->type >= SIMPLEPERF_FIRST &&
                         raw->type <= SIMPLEPERF_LAST;
    if (is_simpleperf && !simpleperf_add_record(&importer->simpleperf, raw))
        return "a record is too short for its fields";
    importer->unknown_records += !is_simpleperf && raw->type > TOOL_LAST;
    /* Until the first sample a pipe may go on describing itself. A round is of one file only. */
    if (raw->type == TOOL_FINISHED_ROUND && importer->has_samples && importer->parts.all.count == 1)
        perf_order_finish_round(&importer->order);
    if (raw->type == TOOL_AUXTRACE)
        profile_add_note(importer->header.profile, "import",
                         "its hardware trace is not decoded; `perf inject --itrace` makes samples "
                         "of it");
    return perf_header_add_record(&importer->header, raw);
}

/* A file system can leave zeros where a dying machine never wrote the data. */
static bool is_unwritten(const struct perf_header *header, const struct perf_stream *stream)
{
    struct span rest = span_from(stream->data, stream->at - stream->data.bytes);
    return header->is_cut && !rest.bytes[0] &&
           memcmp(rest.bytes, rest.bytes + 1, rest.size - 1) == 0;
}

static void end_part(struct perf_header *header, struct perf_part *part)
{
    const struct perf_stream *stream = &part->stream;
    part->has_ended = true;
    if (stream->damage && !is_unwritten(header, stream))
        report_damage(header->profile, part, stream->at, stream->damage);
    else if (stream->is_cut && !header->is_open_ended && !part->owns_file)
        report_damage(header->profile, part, stream->at, "a record runs past the end of the data");
    header->is_cut |= stream->is_cut;
}

static void read_batch(struct importer *importer, struct perf_part *part)
{
    struct perf_stream *stream = &part->stream;
    for (size_t i = 0; i < BATCH_RECORDS; i++) {
        struct raw_record raw;
        if (!perf_stream_next(stream, &raw)) {
            end_part(&importer->header, part);
            return;
        }
        pager_advance(part->pager, stream->at, importer->order.bytes > MAX_MAPPED_BYTES);
        stream->damage = raw.type < TOOL_FIRST ? add_kernel_record(importer, part, &raw)
                                               : add_tool_record(importer, &raw);
    }
}

static struct error *read_header(struct perf_header *header, struct span file, const char *path)
{
    if (span_starts_with(file, BIG_ENDIAN_MAGIC, 8))
        return error_new("%s is from a big-endian machine, which Sonde does not read", path);
    if (span_starts_with(file, ANCIENT_MAGIC, 8))
        return error_new("%s is from a perf older than 3.4, which Sonde does not read", path);
    OWNED(error) struct error *error = perf_header_read(header, file);
    return error ? error_new("%s %s", path, error->message) : NULL;
}

/* Of parts that are equally far in time the first is read first, so the earliest come first. */
static struct error *list_parts(struct importer *importer, const struct mapped_file *file,
                                const char *path)
{
    const struct perf_header *header = &importer->header;
    if (header->features[FEATURE_INIT_MAP].size)
        perf_parts_add(&importer->parts, file, path,
                       (struct perf_stream){.data = header->features[FEATURE_INIT_MAP],
                                            .is_simpleperf = true});
    perf_parts_add(
        &importer->parts, file, path,
        (struct perf_stream){.data = header->data, .is_simpleperf = header->is_simpleperf});
    return header->has_siblings ? perf_parts_add_siblings(&importer->parts, path) : NULL;
}

static uint64_t written_wall_ns(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? timespec_ns(status.st_mtim) : 0;
}

struct error *perf_data_read(const struct mapped_file *file, const char *path,
                             const struct name_settings *settings, struct profile *profile,
                             const struct sink *sink)
{
    SCOPED(importer) struct importer importer = {.header = {.profile = profile}};
    struct perf_header *header = &importer.header;
    code_registry_init(&importer.registry, settings);
    importer.simpleperf.registry = &importer.registry;
    importer.simpleperf.art.profile = profile;
    importer.order = (struct perf_order){.deliver = deliver, .context = &importer};
    importer.feed = (struct perf_feed){.header = header,
                                       .simpleperf = &importer.simpleperf,
                                       .sink = sink,
                                       .end_wall_ns = written_wall_ns(path),
                                       .jobs = settings->jobs};
    TRY(read_header(header, file->span, path));
    TRY(list_parts(&importer, file, path));
    if (header->is_simpleperf)
        simpleperf_read_features(&importer.simpleperf, header);

    profile->first_imported = profile->frames.count;
    for (struct perf_part *part; (part = perf_parts_next(&importer.parts));)
        read_batch(&importer, part);
    perf_order_finish(&importer.order);
    perf_feed_finish(&importer.feed);
    profile->end_imported = profile->frames.count;
    perf_feed_add_loss(&importer.feed, LOSS_UNKNOWN_RECORD, importer.unknown_records);
    if (header->damaged_feature)
        report_damage(profile, importer.parts.all.items, header->damaged_feature,
                      "a feature is too short for its fields");
    profile->interrupted |= header->is_cut || !header->attrs.count;
    return NULL;
}
