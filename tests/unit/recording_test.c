/* The recording format: what is written is read, from any prefix and across segments. */
#include "unit.h"

#include "profile/format.h"
#include "profile/reader.h"
#include "profile/writer.h"

#include <sys/mman.h>

enum { FLUSHES = 6, SAMPLES_PER_FLUSH = 20, SAMPLES = FLUSHES * SAMPLES_PER_FLUSH };

struct written {
    struct buffer bytes;
    size_t sizes[FLUSHES]; /* of the file after each flush */
};

struct checker {
    const struct profile *profile;
    size_t samples;
};

static char *name_for(size_t sample, size_t depth)
{
    return string_format("f%zu", (sample * 7 + depth) % 23);
}

static struct sample make_sample(struct profile *profile, size_t index)
{
    struct sample sample = {.time_ns = 1000000 * index + index % 3,
                            .period = index,
                            .cpu = (int)(index % 3) - 1,
                            .stop = index % STOP_COUNT};
    sample.event =
        row_set_intern(&profile->events, (struct event){.name = profile_intern(profile, "cycles")});
    sample.thread = row_set_intern(&profile->threads, (struct thread){.pid = -1, .tid = index % 4});
    for (size_t depth = index % 5 + 1; depth > 0; depth--) {
        OWNED_MEMORY char *name = name_for(index, depth - 1);
        struct function function = {.start = UINT64_MAX - 4096,
                                    .symbol = profile_intern(profile, name)};
        struct frame frame = {.offset = depth - 1,
                              .function = row_set_intern(&profile->functions, function)};
        frame_id id = row_set_intern(&profile->frames, frame);
        sample.stack =
            profile_intern_stack(profile, (struct stack){.caller = sample.stack, .frame = id});
    }
    return sample;
}

static void check_sample(void *context, const struct sample *sample)
{
    struct checker *checker = context;
    const struct profile *profile = checker->profile;
    size_t index = checker->samples++, depth = 0;
    assert_int_equal(sample->time_ns, 1000000 * index + index % 3);
    assert_int_equal(sample->period, index);
    assert_int_equal(sample->cpu + 1, index % 3);
    assert_int_equal(sample->stop, index % STOP_COUNT);
    assert_int_equal(sample_counter(sample, 7), UINT64_MAX - index);
    assert_int_equal(sample->event, 1);
    assert_int_equal(profile->threads.items[sample->thread].tid, index % 4);
    for (stack_id id = sample->stack; id; id = profile->stacks.items[id].caller, depth++) {
        frame_id frame = profile->stacks.items[id].frame;
        OWNED_MEMORY char *name = name_for(index, depth);
        assert_string_equal(profile_text(profile, profile_function(profile, frame)->symbol), name);
        assert_int_equal(profile_address(profile, frame), UINT64_MAX - 4096 + depth);
    }
    assert_int_equal(depth, index % 5 + 1);
}

static struct written write_recording(void)
{
    struct written written = {0};
    OWNED_FD int fd = memfd_create("recording", 0);
    SCOPED(profile) struct profile profile = {0};
    profile_init(&profile);
    OWNED(writer) struct writer *writer = writer_create(fd, &profile);
    struct sink sink = writer_sink(writer);
    for (size_t index = 0; index < SAMPLES; index++) {
        struct sample sample = make_sample(&profile, index);
        sample.fields = &(struct sample_field){.value = UINT64_MAX - index, .follower = 7};
        sample.field_count = 1;
        sink.sample(sink.context, &sample);
        if ((index + 1) % SAMPLES_PER_FLUSH)
            continue;
        assert_ok(writer_flush(writer));
        written.sizes[index / SAMPLES_PER_FLUSH] = writer_bytes_written(writer);
        if (index / SAMPLES_PER_FLUSH % 2) {
            writer_begin_segment(writer);
            profile_restart(&profile);
        }
    }
    assert_ok(writer_finish(writer));
    OWNED_MEMORY char *path = string_format("/proc/self/fd/%d", fd);
    assert_ok(file_read(path, &written.bytes));
    return written;
}

struct outcome {
    size_t samples;
    bool interrupted, damaged;
};

static struct outcome read_bytes(struct span bytes)
{
    /* In a mapping of its own, as the reader may give pages back. */
    OWNED_FD int fd = memfd_create("recording", 0);
    SCOPED(mapped_file) struct mapped_file file = {0};
    assert_true(fd_write_all(fd, bytes) && mapped_file_init(&file, fd, bytes.size));
    SCOPED(profile) struct profile profile = {0};
    profile_init(&profile);
    struct checker checker = {.profile = &profile};
    assert_true(recording_recognise(file.span));
    assert_ok(recording_read(&file, "test", &profile,
                             &(struct sink){.context = &checker, .sample = check_sample}));
    return (struct outcome){
        .samples = checker.samples, .interrupted = profile.interrupted, .damaged = profile.damage};
}

static size_t samples_within(const struct written *written, size_t size)
{
    size_t flushes = 0;
    while (flushes < FLUSHES && written->sizes[flushes] <= size)
        flushes++;
    return flushes * SAMPLES_PER_FLUSH;
}

TEST(every_prefix_reads)
{
    struct written written = write_recording();
    for (size_t size = 1; size <= written.bytes.count; size++) {
        struct outcome outcome = read_bytes((struct span){written.bytes.items, size});
        assert_int_equal(outcome.samples, samples_within(&written, size));
        assert_int_equal(outcome.interrupted, size < written.bytes.count);
        assert_false(outcome.damaged);
    }
    buffer_deinit(&written.bytes);
}

TEST(a_changed_byte_never_passes)
{
    struct written written = write_recording();
    for (size_t at = FORMAT_HEADER_SIZE; at < written.bytes.count; at++) {
        written.bytes.items[at] ^= 0x10;
        struct outcome outcome = read_bytes(buffer_span(&written.bytes));
        assert_int_equal(outcome.samples, samples_within(&written, at));
        assert_true(outcome.interrupted);
        written.bytes.items[at] ^= 0x10;
    }
    buffer_deinit(&written.bytes);
}

static struct outcome read_with_unknown_chunk(uint16_t flags)
{
    struct written written = write_recording();
    SCOPED(buffer) struct buffer file = {0};
    buffer_put(&file, written.bytes.items, FORMAT_HEADER_SIZE);
    buffer_put_uint(&file, 999, 2);
    buffer_put_uint(&file, flags, 2);
    buffer_put_uint(&file, 0, 8);
    buffer_put_uint(&file, chunk_checksum(file.items + FORMAT_HEADER_SIZE, (struct span){0}), 4);
    buffer_put(&file, written.bytes.items + FORMAT_HEADER_SIZE,
               written.bytes.count - FORMAT_HEADER_SIZE);
    buffer_deinit(&written.bytes);
    return read_bytes(buffer_span(&file));
}

TEST(an_unknown_chunk_is_skipped_only_if_it_says_so)
{
    assert_int_equal(read_with_unknown_chunk(CHUNK_MAY_BE_SKIPPED).samples, SAMPLES);
    assert_true(read_with_unknown_chunk(0).damaged);
}

struct shrinker {
    int fd;
    size_t size, samples;
};

static void shrink_file(void *context, const struct sample *sample __attribute__((unused)))
{
    struct shrinker *shrinker = context;
    shrinker->samples++;
    assert_int_equal(ftruncate(shrinker->fd, shrinker->size), 0);
}

/* It runs first: the first mapping installs the handler of SIGBUS that cmocka would replace. */
TEST(a_file_that_shrinks_under_its_reader_is_not_taken_for_whole)
{
    struct written written = write_recording();
    struct shrinker shrinker = {.fd = memfd_create("recording", 0), .size = written.bytes.count};
    for (int copy = 0; copy < 40; copy++)
        assert_true(fd_write_all(shrinker.fd, buffer_span(&written.bytes)));
    SCOPED(mapped_file) struct mapped_file file = {0};
    assert_true(mapped_file_init(&file, shrinker.fd, 40 * shrinker.size));
    SCOPED(profile) struct profile profile = {0};
    profile_init(&profile);
    assert_ok(recording_read(&file, "test", &profile,
                             &(struct sink){.context = &shrinker, .sample = shrink_file}));
    assert_int_equal(shrinker.samples, SAMPLES);
    assert_true(profile.interrupted || profile.damage);
    close(shrinker.fd);
    buffer_deinit(&written.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_shrinks_under_its_reader_is_not_taken_for_whole),
        cmocka_unit_test(every_prefix_reads),
        cmocka_unit_test(a_changed_byte_never_passes),
        cmocka_unit_test(an_unknown_chunk_is_skipped_only_if_it_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
