/* What the fuzz targets share. They run in the directory of files that comes with the seeds. */
#pragma once

#include "base/buffer.h"

struct fuzz_target {
    const char *name;
    void (*run)(struct span input);
};

/** Add a target, from the file that implements it. SONDE_FUZZ_TARGET chooses one by its name. */
#define FUZZ_TARGET(name, run)                                                                     \
    static const struct fuzz_target target_ = {name, run};                                         \
    static const struct fuzz_target *const target_entry_                                           \
        __attribute__((used, section("sonde_fuzz_targets"))) = &target_

/** What must hold whatever the input is. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/** Note that an input got past the parser's checks. The tests see from it that seeds still do. */
void fuzz_count_accepted(void);
size_t fuzz_accepted(void);

/** The path of @p name in the process's temporary directory. The caller frees it. */
char *fuzz_path(const char *name);
/** The same, after @p bytes are written there. */
char *fuzz_save(const char *name, struct span bytes);
/** A copy of @p bytes with a NUL after them. The caller frees it. */
char *fuzz_text(struct span bytes);
void fuzz_require_safe_for_terminal(struct span text);

enum output_kind { OUTPUT_ANY, OUTPUT_TEXT, OUTPUT_JSON, OUTPUT_JSON_LINES };

struct fuzz_command {
    enum output_kind output;
    const char *words; /* with spaces between them; @ is the input */
};

/** Run one of Sonde's commands in this process, and check what it prints. */
void fuzz_run_command(const struct fuzz_command *command, struct span input);
/**
 * Give @p input to a command that reads profiles. @p choice picks it: with the size of the fuzzer's
 * input, most mutations keep their command, and no byte of a file is spent on it.
 */
void fuzz_read_profile(struct span input, size_t choice);

/* libFuzzer's interface. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/** A seeded generator, so that a finding repeats. */
static inline uint64_t fuzz_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 32;
}
