/* The perf.data of perf and of simpleperf: files, pipes and compressed records. */
#include "fuzz.h"

#include "import/perf_data.h"

static void check_sample(void *context, const struct sample *sample)
{
    const struct profile *profile = context;
    REQUIRE(sample->event < profile->events.count && sample->thread < profile->threads.count);
    REQUIRE(sample->stack < profile->stacks.count && sample->stop < STOP_COUNT);
}

/* A command maps its file, and there ASan would not see a read past the end. */
static void read_from_heap(struct span input)
{
    SCOPED(profile) struct profile profile = {0};
    profile_init(&profile);
    OWNED_MEMORY char *path = fuzz_path("absent");
    error_discard(perf_data_read(&(struct mapped_file){.span = input}, path,
                                 &(struct name_settings){.symfs = "."}, &profile,
                                 &(struct sink){.context = &profile, .sample = check_sample}));
}

static void run(struct span input)
{
    if (!perf_data_recognise(input))
        return;
    if (input.size % 2)
        read_from_heap(input);
    else
        fuzz_read_profile(input, input.size / 2);
}

FUZZ_TARGET("perf", run);
