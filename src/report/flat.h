/* The table of `report`: self and total weight, by any mix of symbol, module, thread and process.
 */
#pragma once

#include "profile/names.h"
#include "report/tally.h"

enum flat_key {
    KEY_SYMBOL,
    KEY_MODULE,
    KEY_THREAD,
    KEY_PROCESS,
    KEY_COMM,
    KEY_CMDLINE,
    KEY_LINE,
    KEY_FIELD, /* plus its index in `field_names` */
    KEY_COUNT = KEY_FIELD + MAX_SPLIT_FIELDS
};

struct flat_settings {
    enum flat_key keys[KEY_COUNT];
    size_t key_count;
    const char *field_names[MAX_SPLIT_FIELDS];
    bool has_default_keys;
    bool by_total;     /* the order; otherwise by self */
    uint64_t max_rows; /* 0 for all */
    double min_percent;
};

struct flat_row {
    routine_id routine; /* 0 unless split by symbol, or by a line that one routine has */
    string_id module;   /* 0 unless split by symbol, module or line */
    string_id file;     /* 0 unless split by line, and that is known */
    uint32_t line;
    struct owner owner;
    struct weight self, total; /* a recursive function counts once in a sample's total */
    const char *label;         /* of the routine, or "" */
};

typedef VECTOR(struct flat_row) flat_rows;

bool flat_has_key(const struct flat_settings *settings, enum flat_key key);
/** The split that the tally needs for these keys. */
unsigned flat_split(const struct flat_settings *settings);
/** Sorted and limited. The caller frees the vector. */
flat_rows flat_build(const struct tally *tally, const struct measure *measure, struct names *names,
                     const struct flat_settings *settings);
