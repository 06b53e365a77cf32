/* What a recording holds that its owner may not want to pass on. */
#pragma once

#include "base/json.h"
#include "profile/profile.h"

struct process_cmdline {
    int32_t pid;
    string_id text;
};

/** Zero is empty. It is the context of private_facts_add_change(). */
struct private_facts {
    ROW_SET(struct process_cmdline) cmdlines;
};

void private_facts_add_change(void *facts, const struct change *change);
/** The value of "private" in `info --json`. */
json_t *private_facts_json(const struct private_facts *facts, const struct profile *profile);
void private_facts_print(const struct private_facts *facts, const struct profile *profile);
void private_facts_deinit(struct private_facts *facts);
