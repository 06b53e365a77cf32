#include "profile/branches.h"

#define FROM "branch_from"
#define MISPREDICTED_FROM "mispredicted_branch_from"
#define TO "branch_to"

enum { FLAG_MISPREDICTED = 1 };

uint32_t branches_to_fields(struct profile *profile, struct span entries, struct sample_field *out,
                            size_t room)
{
    const string_id from_names[] = {profile_intern(profile, FROM),
                                    profile_intern(profile, MISPREDICTED_FROM)};
    string_id to_name = profile_intern(profile, TO);
    uint32_t count = 0;
    for (struct cursor cursor = cursor_over(entries); cursor.left && count + 2 <= room;) {
        uint64_t from = cursor_u64(&cursor), to = cursor_u64(&cursor), flags = cursor_u64(&cursor);
        out[count++] = (struct sample_field){
            .value = from, .name = from_names[flags & FLAG_MISPREDICTED], .unit = UNIT_ADDRESS};
        out[count++] = (struct sample_field){.value = to, .name = to_name, .unit = UNIT_ADDRESS};
    }
    return count;
}

size_t branches_of(const struct profile *profile, const struct sample *sample,
                   struct branch out[SAMPLE_MAX_BRANCHES])
{
    size_t count = 0;
    for (size_t i = 1; i < sample->field_count && count < SAMPLE_MAX_BRANCHES; i++) {
        const struct sample_field *from = &sample->fields[i - 1], *to = &sample->fields[i];
        if (strcmp(profile_text(profile, to->name), TO) == 0)
            out[count++] = (struct branch){
                .from = from->value,
                .to = to->value,
                .is_mispredicted = strcmp(profile_text(profile, from->name), FROM) != 0};
    }
    return count;
}
