/* What holds for any profile, reach dump or config, tried on seeded random ones. */
#include "unit.h"

#include "config/text_proto.h"
#include "profile/reader.h"
#include "profile/writer.h"
#include "reach/dump.h"

#include <stdio.h>
#include <sys/mman.h>

enum { TRIALS = 100 };

static uint64_t below(uint64_t *seed, uint64_t limit)
{
    return next_random(seed) % limit;
}

/* Of any length, and often at an edge. */
static uint64_t any_number(uint64_t *seed)
{
    static const uint64_t edges[] = {0, 1, UINT32_MAX, INT64_MAX, INT64_MIN, UINT64_MAX};
    uint64_t bits = next_random(seed);
    return below(seed, 4) ? bits >> below(seed, 64) : edges[bits % ARRAY_COUNT(edges)];
}

/* Any bytes but NUL. */
static const char *any_text(uint64_t *seed, char text[static 16])
{
    memset(text, 0, 16);
    for (size_t length = below(seed, 16); length--;)
        text[length] = 1 + below(seed, 255);
    return text;
}

#define ANY any_number(seed)
#define ANY_ID(table) below(seed, profile->table.count)
#define ANY_STRING profile_intern(profile, any_text(seed, (char[16]){0}))

static void add_rows(struct profile *profile, uint64_t *seed)
{
    row_set_intern(&profile->properties, (struct property){.key = ANY_STRING, .value = ANY_STRING});
    row_set_intern(&profile->events, (struct event){.config = ANY,
                                                    .config1 = ANY,
                                                    .config2 = ANY,
                                                    .frequency = ANY,
                                                    .period = ANY,
                                                    .name = ANY_STRING,
                                                    .type = ANY,
                                                    .flags = ANY & ~EVENT_FOLLOWER,
                                                    .position = ANY});
    row_set_intern(&profile->modules, (struct module){.code_hash = ANY,
                                                      .text_start = ANY,
                                                      .path = ANY_STRING,
                                                      .build_id = ANY_STRING,
                                                      .kind = ANY,
                                                      .problem = ANY,
                                                      .machine = ANY,
                                                      .flags = ANY});
    struct function function = {.start = ANY,
                                .module = ANY_ID(modules),
                                .symbol = ANY_STRING,
                                .file = ANY_STRING,
                                .ordinal = ANY,
                                .siblings = ANY,
                                .namesakes = ANY};
    row_set_intern(&profile->functions, function);
    struct frame frame = {.offset = ANY, .function = ANY_ID(functions), .is_call = below(seed, 2)};
    row_set_intern(&profile->frames, frame);
    struct stack stack = {.caller = ANY_ID(stacks), .frame = ANY_ID(frames)};
    profile_intern_stack(profile, stack);
    row_set_intern(
        &profile->threads,
        (struct thread){.pid = ANY, .tid = ANY, .comm = ANY_STRING, .process_name = ANY_STRING});
    row_set_intern(
        &profile->notes,
        (struct note){
            .time_ns = ANY, .end_ns = ANY, .kind = ANY_STRING, .text = ANY_STRING, .cpu = ANY});
}

/* What went past a sink, field by field. */
struct flow {
    struct buffer samples, changes;
};

static void flow_deinit(struct flow *flow)
{
    buffer_deinit(&flow->samples);
    buffer_deinit(&flow->changes);
}

static void keep_sample(void *flow, const struct sample *sample)
{
    uint64_t fields[] = {sample->time_ns, sample->period, sample->event, sample->thread,
                         sample->stack,   sample->cpu,    sample->stop,  sample->repeats};
    buffer_put(&((struct flow *)flow)->samples, fields, sizeof fields);
    for (size_t i = 0; i < sample->field_count; i++)
        buffer_put(&((struct flow *)flow)->samples, &sample->fields[i],
                   sizeof(struct sample_field));
}

static void keep_change(void *flow, const struct change *change)
{
    uint64_t fields[] = {change->time_ns, change->kind,   change->pid,  change->parent_pid,
                         change->module,  change->start,  change->size, change->file_offset,
                         change->address, change->cmdline};
    buffer_put(&((struct flow *)flow)->changes, fields, sizeof fields);
}

static void add_flow(struct profile *profile, const struct sink *sink, struct flow *flow,
                     uint64_t *seed)
{
    struct sample sample = {.time_ns = ANY,
                            .period = ANY,
                            .event = ANY_ID(events),
                            .thread = ANY_ID(threads),
                            .stack = ANY_ID(stacks),
                            .cpu = ANY,
                            .stop = below(seed, STOP_COUNT),
                            .repeats = ANY};
    struct sample_field fields[] = {
        {.value = ANY | 1, .follower = below(seed, SAMPLE_MAX_COUNTERS)},
        {.value = ANY, .name = ANY_STRING, .unit = below(seed, 3)}};
    sample.fields = fields;
    sample.field_count = below(seed, fields[1].name ? 3 : 2);
    sink->sample(sink->context, &sample);
    keep_sample(flow, &sample);
    struct change change = {.time_ns = ANY,
                            .kind = below(seed, 4),
                            .pid = ANY,
                            .parent_pid = ANY,
                            .module = ANY_ID(modules),
                            .start = ANY,
                            .size = ANY,
                            .file_offset = ANY,
                            .address = ANY,
                            .cmdline = ANY_STRING};
    sink->change(sink->context, &change);
    keep_change(flow, &change);
    struct loss loss = {.time_ns = ANY,
                        .count = below(seed, 1000),
                        .cause = below(seed, LOSS_CAUSE_COUNT),
                        .cpu = ANY};
    profile_add_loss(profile, sink, &loss);
}

static void write_any_profile(int fd, struct profile *profile, struct flow *flow, uint64_t *seed)
{
    profile_init(profile);
    OWNED(writer) struct writer *writer = writer_create(fd, profile);
    struct sink sink = writer_sink(writer);
    for (size_t steps = 1 + below(seed, 40); steps--;) {
        add_rows(profile, seed);
        add_flow(profile, &sink, flow, seed);
        if (!below(seed, 8))
            assert_ok(writer_flush(writer));
    }
    assert_ok(writer_finish(writer));
}

static void read_start(int fd, size_t size, struct profile *profile, struct flow *flow)
{
    SCOPED(mapped_file) struct mapped_file file = {0};
    assert_true(mapped_file_init(&file, fd, size));
    profile_init(profile);
    assert_ok(recording_read(
        &file, "test", profile,
        &(struct sink){.context = flow, .sample = keep_sample, .change = keep_change}));
    assert_null(profile->damage);
}

static void check_own_field(void *count, const struct sample *sample)
{
    ++*(size_t *)count;
    assert_int_equal(sample->field_count, sample->period % 3);
    for (size_t i = 0; i < sample->field_count; i++)
        assert_int_equal(sample->fields[i].value, sample->period);
}

TEST(fields_stay_with_their_samples_in_a_flush_of_several_chunks)
{
    enum { SAMPLES = 70000 };
    OWNED_FD int fd = memfd_create("recording", 0);
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    OWNED(writer) struct writer *writer = writer_create(fd, &profile);
    struct sink sink = writer_sink(writer);
    for (size_t i = 0; i < SAMPLES; i++) {
        struct sample_field field = {.value = i, .name = profile_intern(&profile, "index")};
        struct sample_field fields[] = {field, field};
        sink.sample(sink.context,
                    &(struct sample){.period = i, .field_count = i % 3, .fields = fields});
    }
    assert_ok(writer_finish(writer));
    SCOPED(mapped_file) struct mapped_file file = {0};
    assert_true(mapped_file_init(&file, fd, writer_bytes_written(writer)));
    size_t count = 0;
    assert_ok(recording_read(&file, "test", &profile,
                             &(struct sink){.context = &count, .sample = check_own_field}));
    assert_int_equal(count, SAMPLES);
}

static void assert_starts_with(const struct buffer *whole, const struct buffer *start)
{
    assert_true(!start->count || span_starts_with(buffer_span(whole), start->items, start->count));
}

#define assert_same_items(a, b)                                                                    \
    do {                                                                                           \
        assert_int_equal((a).count, (b).count);                                                    \
        assert_memory_equal((a).items, (b).items, (a).count * sizeof *(a).items);                  \
    } while (0)

static void assert_same_profile(const struct profile *a, const struct profile *b)
{
    assert_int_equal(strings_count(&a->strings), strings_count(&b->strings));
    for (string_id id = 0; id < strings_count(&a->strings); id++)
        assert_string_equal(profile_text(a, id), profile_text(b, id));
    assert_same_items(a->properties, b->properties);
    assert_same_items(a->events, b->events);
    assert_same_items(a->modules, b->modules);
    assert_same_items(a->functions, b->functions);
    assert_same_items(a->frames, b->frames);
    assert_same_items(a->stacks, b->stacks);
    assert_same_items(a->threads, b->threads);
    assert_same_items(a->notes, b->notes);
    assert_memory_equal(a->losses, b->losses, sizeof a->losses);
    assert_int_equal(a->interrupted, b->interrupted);
}

TEST(any_profile_is_read_as_it_was_written_and_a_prefix_gives_its_start)
{
    for (uint64_t seed = 1, trial = 0; trial < TRIALS; trial++) {
        OWNED_FD int fd = memfd_create("recording", 0);
        SCOPED(profile) struct profile written = {0}, read = {0}, cut = {0};
        SCOPED(flow) struct flow given = {0}, got = {0}, start = {0};
        write_any_profile(fd, &written, &given, &seed);
        size_t size = lseek(fd, 0, SEEK_END);
        read_start(fd, size, &read, &got);
        assert_same_profile(&written, &read);
        assert_same_items(given.samples, got.samples);
        assert_same_items(given.changes, got.changes);

        read_start(fd, 1 + below(&seed, size - 1), &cut, &start);
        assert_true(cut.interrupted);
        assert_starts_with(&given.samples, &start.samples);
        assert_starts_with(&given.changes, &start.changes);
    }
}

enum { MODULES = 3, ADDRESSES = 12 };

/* Every dump lists the same modules, so that equal merges are equal to the byte. */
static struct buffer any_dump(uint64_t run_id, uint64_t *seed)
{
    SCOPED(coverage) struct coverage coverage = {0};
    struct reach_run run = {.id = run_id,
                            .started_wall_ns = below(seed, 3),
                            .samples = ANY,
                            .unplaced = ANY,
                            .source = REACH_FROM_EXACT,
                            .pid = ANY};
    run_number number = coverage_add_run(&coverage, run);
    for (int id = 1; id <= MODULES; id++) {
        struct reach_identity identity = {.machine = EM_ARM,
                                          .kind = REACH_ID_BUILD_ID,
                                          .id = build_id_from((struct span){&(uint8_t){id}, 1})};
        uint32_t module = coverage_add_module(&coverage, &identity, "/app");
        bool is_exact = below(seed, 2);
        struct visit visit = coverage_visit(&coverage, number, module, is_exact);
        for (size_t left = below(seed, ADDRESSES), at = below(seed, ADDRESSES); left--; at += 5) {
            if (is_exact)
                visit_add_called(&visit, UINT64_MAX >> at % ADDRESSES * 5);
            else
                visit_add_sampled(&visit, UINT64_MAX >> at % ADDRESSES * 5);
        }
    }
    struct buffer dump = {0};
    dump_write(&coverage, NULL, &dump);
    return dump;
}

static struct buffer merge(const struct buffer *a, const struct buffer *b)
{
    SCOPED(coverage) struct coverage coverage = {0};
    assert_ok(dump_read(buffer_span(a), &coverage));
    assert_ok(dump_read(buffer_span(b), &coverage));
    struct buffer merged = {0};
    dump_write(&coverage, NULL, &merged);
    return merged;
}

TEST(dumps_merge_in_any_order_and_grouping_and_a_repeat_adds_nothing)
{
    for (uint64_t seed = 1, trial = 0; trial < TRIALS; trial++) {
        SCOPED(buffer) struct buffer a = any_dump(1, &seed), b = any_dump(2, &seed);
        SCOPED(buffer) struct buffer c = any_dump(3, &seed);
        SCOPED(buffer) struct buffer ab = merge(&a, &b), ba = merge(&b, &a), bc = merge(&b, &c);
        assert_same_items(ab, ba);
        SCOPED(buffer) struct buffer ab_c = merge(&ab, &c), a_bc = merge(&a, &bc);
        assert_same_items(ab_c, a_bc);
        SCOPED(buffer) struct buffer aa = merge(&a, &a), ab_ab = merge(&ab, &ab);
        assert_same_items(aa, a);
        assert_same_items(ab_ab, ab);
        SCOPED(buffer) struct buffer ab_a = merge(&ab, &a), ab_b = merge(&ab, &b);
        assert_same_items(ab_a, ab);
        assert_same_items(ab_b, ab);
    }
}

static void put_any_gap(struct buffer *text, uint64_t *seed)
{
    static const char *const gaps[] = {" ", "\n", "\t ", "\r\n", " # a: '{\n"};
    buffer_put_text(text, gaps[below(seed, ARRAY_COUNT(gaps))]);
}

static void put_any_spelling(struct buffer *text, const char *value, uint64_t *seed)
{
    char quote = "\"'"[below(seed, 2)];
    vector_push(text, quote);
    for (const uint8_t *at = (const uint8_t *)value; *at; at++) {
        if (!below(seed, 8))
            buffer_put_format(text, "%c %c", quote, quote);
        if (*at >= ' ' && *at < 0x7f && !strchr("\"'\\", *at) && below(seed, 4))
            vector_push(text, *at);
        else
            buffer_put_format(text, below(seed, 2) ? "\\x%02x" : "\\%03o", *at);
    }
    vector_push(text, quote);
}

/* The same fields twice: in any of their spellings, and as put_parsed() would give them. */
static void put_any_fields(struct buffer *text, struct buffer *plain, size_t depth, uint64_t *seed)
{
    for (size_t fields = below(seed, 5); fields--;) {
        unsigned name = below(seed, 3), form = depth ? below(seed, 3) : FIELD_STRING;
        char value[16] = "";
        if (form == FIELD_WORD)
            snprintf(value, sizeof value, "%u", (unsigned)any_number(seed));
        else if (form == FIELD_STRING)
            any_text(seed, value);
        buffer_put_format(plain, "f_%u %u [%s] (", name, form, value);
        buffer_put_format(text, "f_%u%s", name, form != FIELD_MESSAGE || below(seed, 2) ? ":" : "");
        put_any_gap(text, seed);
        if (form == FIELD_MESSAGE) {
            const char *brackets = below(seed, 2) ? "{}" : "<>";
            vector_push(text, brackets[0]);
            put_any_fields(text, plain, depth - 1, seed);
            vector_push(text, brackets[1]);
        } else if (form == FIELD_STRING) {
            put_any_spelling(text, value, seed);
        } else {
            buffer_put_text(text, value);
        }
        buffer_put_text(plain, ")");
        buffer_put_text(text, (const char *[]){"", ",", ";"}[below(seed, 3)]);
        put_any_gap(text, seed);
    }
}

static void put_parsed(struct buffer *plain, const struct text_field *field)
{
    for (; field; field = field->next) {
        buffer_put_format(plain, "%s %u [%s] (", field->name, field->form, field->text);
        put_parsed(plain, field->first);
        buffer_put_text(plain, ")");
    }
}

TEST(every_spelling_of_a_config_gives_its_fields)
{
    for (uint64_t seed = 1, trial = 0; trial < 10 * TRIALS; trial++) {
        SCOPED(buffer) struct buffer text = {0}, wanted = {0}, got = {0};
        put_any_fields(&text, &wanted, 4, &seed);
        SCOPED(arena) struct arena arena = {0};
        struct text_field *first;
        assert_ok(text_proto_parse(buffer_span(&text), &arena, &first));
        put_parsed(&got, first);
        assert_string_equal(buffer_text(&got), buffer_text(&wanted));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_stay_with_their_samples_in_a_flush_of_several_chunks),
        cmocka_unit_test(any_profile_is_read_as_it_was_written_and_a_prefix_gives_its_start),
        cmocka_unit_test(dumps_merge_in_any_order_and_grouping_and_a_repeat_adds_nothing),
        cmocka_unit_test(every_spelling_of_a_config_gives_its_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
