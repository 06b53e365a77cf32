/* Folded stacks, and marker files. */
#include "fuzz.h"

#include "import/folded_text.h"
#include "import/marker_file.h"

static void ignore_sample(void *context __attribute__((unused)),
                          const struct sample *sample __attribute__((unused)))
{
}

static void run(struct span input)
{
    /* A command maps its file, and there ASan would not see a read past the end. */
    SCOPED(profile) struct profile profile = {0};
    profile_init(&profile);
    if (folded_text_recognise(input))
        error_discard(folded_text_read(input, "input", &profile,
                                       &(struct sink){.context = NULL, .sample = ignore_sample}));
    OWNED_MEMORY char *markers = fuzz_save("markers", input);
    error_discard(marker_file_read(markers, &profile));
    fuzz_read_profile(input, input.size);
}

FUZZ_TARGET("folded", run);
