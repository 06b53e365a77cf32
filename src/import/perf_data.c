#include "import/perf_data.h"

#include "base/clock.h"
#include "import/perf_feed.h"

#include <sys/stat.h>

#define BIG_ENDIAN_MAGIC "2ELIFREP"
#define ANCIENT_MAGIC "PERFFILE"

/* The kernel maps pages around the one that is touched, up to a huge page of them. */
enum { RELEASE_BYTES = 16 << 20, FAULT_AROUND_BYTES = 2 << 20 };

/* The part of the file that has been touched since memory was last given back. */
struct touched {
    size_t low, high, bytes;
};

struct importer {
    const struct mapped_file *file;
    const char *path;
    struct perf_header header;
    struct knowledge knowledge;
    struct simpleperf simpleperf;
    struct perf_order order;
    struct perf_feed feed;
    struct touched touched;
    uint64_t last_ns; /* of the record that was read last */
    uint64_t unknown_records;
    bool has_samples;
};

static void importer_deinit(struct importer *importer)
{
    simpleperf_deinit(&importer->simpleperf);
    knowledge_deinit(&importer->knowledge);
    perf_header_deinit(&importer->header);
}

bool perf_data_recognise(struct span bytes)
{
    return span_starts_with(bytes, PERF_MAGIC, 8) || span_starts_with(bytes, BIG_ENDIAN_MAGIC, 8) ||
           span_starts_with(bytes, ANCIENT_MAGIC, 8);
}

static void touch(struct importer *importer, const uint8_t *bytes, size_t size)
{
    const struct mapped_file *file = importer->file;
    struct touched *touched = &importer->touched;
    size_t offset = bytes - file->span.bytes;
    touched->low = touched->bytes ? MIN(touched->low, offset) : offset;
    touched->high = MAX(touched->high, offset + size);
    touched->bytes += size;
    if (LIKELY(touched->bytes < RELEASE_BYTES))
        return;
    size_t low = touched->low - MIN(touched->low, FAULT_AROUND_BYTES);
    mapped_file_release(file, span_slice(file->span, low, touched->high - low));
    *touched = (struct touched){0};
}

static void deliver(void *context, const struct stored_record *record)
{
    struct importer *importer = context;
    if (!record->is_copy)
        touch(importer, record->bytes, record->size);
    perf_feed_push(&importer->feed, record);
}

static void report_damage(struct importer *importer, const uint8_t *at, const char *damage)
{
    struct profile *profile = importer->header.profile;
    profile->interrupted = true;
    if (!profile->damage)
        profile->damage = string_format("%s is damaged at offset %zu: %s", importer->path,
                                        (size_t)(at - importer->file->span.bytes), damage);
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
static uint64_t sorting_time(struct importer *importer, const struct perf_event_attr *attr,
                             const struct record *record)
{
    if ((attr->sample_type & PERF_SAMPLE_TIME) &&
        (attr->sample_id_all || record->kind == RECORD_SAMPLE))
        importer->last_ns = record->time_ns;
    return importer->last_ns;
}

static const char *add_kernel_record(struct importer *importer, const struct raw_record *raw,
                                     bool precedes_data)
{
    const struct perf_header *header = &importer->header;
    if (!header->attrs.count)
        return "a record comes before any event is described";
    struct stored_record stored = {0, raw->bytes.bytes, raw->bytes.size, 0, raw->is_transient};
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
    stored.time_ns = precedes_data ? 0 : sorting_time(importer, attr, &record);
    if (stored.is_copy)
        stored.bytes = memory_copy(stored.bytes, stored.size);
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
    /* Until the first sample a pipe may go on describing itself. */
    if (raw->type == TOOL_FINISHED_ROUND && importer->has_samples)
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

static void read_records(struct importer *importer, struct span data, bool precedes_data)
{
    struct perf_header *header = &importer->header;
    SCOPED(perf_stream) struct perf_stream stream = {data, header->is_simpleperf};
    size_t position = 0;
    for (struct raw_record raw; perf_stream_next(&stream, &raw); position = stream.position) {
        touch(importer, data.bytes + position, stream.position - position);
        stream.damage = raw.type < TOOL_FIRST ? add_kernel_record(importer, &raw, precedes_data)
                                              : add_tool_record(importer, &raw);
    }
    if (stream.damage && !is_unwritten(header, &stream))
        report_damage(importer, stream.at, stream.damage);
    else if (stream.is_cut && !header->is_open_ended)
        report_damage(importer, stream.at, "a record runs past the end of the data");
    header->is_cut |= stream.is_cut;
}

static struct error *read_header(struct importer *importer)
{
    struct perf_header *header = &importer->header;
    if (span_starts_with(importer->file->span, BIG_ENDIAN_MAGIC, 8))
        return error_new("%s is from a big-endian machine, which Sonde does not read",
                         importer->path);
    if (span_starts_with(importer->file->span, ANCIENT_MAGIC, 8))
        return error_new("%s is from a perf older than 3.4, which Sonde does not read",
                         importer->path);
    OWNED(error) struct error *error = perf_header_read(header, importer->file->span);
    if (error)
        return error_new("%s %s", importer->path, error->message);
    if (header->features[FEATURE_DIR_FORMAT].size)
        return error_new(
            "%s is one part of what `perf record --threads` wrote; join the parts with "
            "`perf inject -i DIRECTORY -o FILE`",
            importer->path);
    if (header->is_simpleperf)
        simpleperf_read_features(&importer->simpleperf, header);
    return NULL;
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
    SCOPED(importer) struct importer importer = {file, path, {profile}};
    struct perf_header *header = &importer.header;
    knowledge_init(&importer.knowledge, settings);
    importer.simpleperf.knowledge = &importer.knowledge;
    importer.order = (struct perf_order){deliver, &importer};
    importer.feed = (struct perf_feed){header, &importer.simpleperf, sink, written_wall_ns(path)};
    TRY(read_header(&importer));

    read_records(&importer, header->features[FEATURE_INIT_MAP], true);
    read_records(&importer, header->data, false);
    perf_order_finish(&importer.order);
    perf_feed_finish(&importer.feed);
    perf_feed_add_loss(&importer.feed, LOSS_UNKNOWN_RECORD, importer.unknown_records);
    if (header->damaged_feature)
        report_damage(&importer, header->damaged_feature, "a feature is too short for its fields");
    profile->interrupted |= header->is_cut || !header->attrs.count;
    return NULL;
}
