/* Reach dumps. An input is a dump without its checksum, which is added here. */
#include "fuzz.h"

#include "reach/dump.h"

static const struct fuzz_command commands[] = {
    {OUTPUT_TEXT, "reach report @ --functions"},
    {OUTPUT_JSON, "reach report @ @ --json"},
    {OUTPUT_ANY, "reach order @"},
};

static bool rewrite(struct span dump, struct buffer *out)
{
    SCOPED(coverage) struct coverage coverage = {0};
    if (error_discard(dump_read(dump, &coverage))) {
        REQUIRE(!coverage.runs.count && !coverage.modules.count);
        return false;
    }
    dump_write(&coverage, NULL, out);
    return true;
}

static void run(struct span input)
{
    SCOPED(buffer) struct buffer dump = {0}, once = {0}, twice = {0};
    buffer_put(&dump, input.bytes, input.size);
    buffer_put_uint(&dump, reach_hash(REACH_HASH_SEED, input.bytes, input.size), 8);
    if (!rewrite(buffer_span(&dump), &once))
        return;
    fuzz_count_accepted();
    REQUIRE(rewrite(buffer_span(&once), &twice));
    REQUIRE(once.count == twice.count && memcmp(once.items, twice.items, once.count) == 0);
    if (input.size % 8 < ARRAY_COUNT(commands))
        fuzz_run_command(&commands[input.size % 8], buffer_span(&dump));
}

FUZZ_TARGET("reach", run);
