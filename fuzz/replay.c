/*
 * In place of libFuzzer, for the tests: `sonde-fuzz RUNS FILE...` gives each file to the target,
 * and then RUNS mutations of them, which are the same each time. The input of the moment is kept
 * in the temporary directory, which a failure leaves behind.
 */
#include "fuzz.h"

#include "base/file.h"

#include <stdio.h>

enum { MAX_EDITS = 3, LONGEST_PIECE = 32, PADDING = 40 };

static void edit(struct buffer *input, uint64_t *seed)
{
    static const uint64_t edges[] = {0, 1, 0x7f, 0x80, INT32_MAX, INT64_MAX, INT64_MIN, UINT64_MAX};
    size_t at = fuzz_random(seed) % input->count, from = fuzz_random(seed) % input->count;
    size_t size = 1 + fuzz_random(seed) % LONGEST_PIECE, room = input->count - at;
    switch (fuzz_random(seed) % 8) {
    case 0:
        input->count = at + 1;
        break;
    case 1:
        memmove(input->items + at, input->items + from, MIN(size, input->count - MAX(at, from)));
        break;
    case 2:
    case 3:
        memcpy(input->items + at, &edges[from % ARRAY_COUNT(edges)], MIN(1U << size % 4, room));
        break;
    default:
        input->items[at] ^= 1 << size % 8;
    }
}

static void run(struct span input)
{
    free(fuzz_save("current", input));
    OWNED_MEMORY uint8_t *exact = memory_copy(input.bytes, input.size);
    LLVMFuzzerTestOneInput(exact, input.size);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: SONDE_FUZZ_TARGET=NAME sonde-fuzz RUNS FILE...\n", stderr);
        return 2;
    }
    LLVMFuzzerInitialize(&argc, &argv);
    uint64_t seed = 1, files = argc - 2, runs = strtoull(argv[1], NULL, 10), accepted = 0;
    for (uint64_t turn = 0; turn < files + runs; turn++) {
        SCOPED(buffer) struct buffer input = {0};
        REQUIRE(!file_read(argv[2 + turn % files], &input));
        if (turn >= files) {
            /* Targets choose by size what they do with an input. */
            for (size_t more = fuzz_random(&seed) % 2 ? fuzz_random(&seed) % PADDING : 0; more;
                 more--)
                vector_push(&input, input.items[input.count - 1]);
            for (size_t edits = fuzz_random(&seed) % (MAX_EDITS + 1); edits; edits--)
                edit(&input, &seed);
        }
        size_t before = fuzz_accepted();
        run(buffer_span(&input));
        accepted += fuzz_accepted() > before;
    }
    printf("%zu accepted\n", (size_t)accepted);
    return 0;
}
