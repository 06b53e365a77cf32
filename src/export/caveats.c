#include "export/caveats.h"

#include "base/text.h"
#include "report/remedy.h"

#include <inttypes.h>

/* Takes ownership of @p text. */
static void add(struct strings *caveats, char *text)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    strings_intern(caveats, clean);
    free(text);
}

void caveats_gather(struct strings *caveats, const struct profile *profile)
{
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        OWNED_MEMORY char *text = remedy_explain_loss(profile, cause);
        if (profile->losses[cause])
            add(caveats, string_format("%" PRIu64 " %s", profile->losses[cause], text));
    }
    if (profile_number(profile, "shard_count", 0))
        add(caveats, string_format("stacks only where pid %% %" PRIu64 " is %" PRIu64,
                                   profile_number(profile, "shard_count", 0),
                                   profile_number(profile, "shard_chosen", 0)));
    if (profile->interrupted)
        strings_intern(caveats, "the recording was interrupted");
    for (size_t id = 1; id < profile->notes.count; id++)
        add(caveats, string_copy(profile_text(profile, profile->notes.items[id].text)));
}

uint64_t caveats_wall_ns(const struct profile *profile, uint64_t time_ns)
{
    uint64_t start_wall_ns = profile_number(profile, "start_wall_ns", 0);
    return start_wall_ns && time_ns
               ? start_wall_ns + time_ns - profile_number(profile, "start_ns", time_ns)
               : start_wall_ns;
}
