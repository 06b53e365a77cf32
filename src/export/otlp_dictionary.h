/* The tables that all profiles of an OTLP message share. Each row is in its table once. */
#pragma once

#include "base/buffer.h"
#include "profile/names.h"

/* In the order of their field numbers. */
enum otlp_table {
    OTLP_MAPPINGS,
    OTLP_LOCATIONS,
    OTLP_FUNCTIONS,
    OTLP_LINKS,
    OTLP_STRINGS,
    OTLP_ATTRIBUTES,
    OTLP_STACKS,
    OTLP_TABLE_COUNT
};

struct otlp_dictionary {
    const struct profile *profile;
    struct names *names;
    struct otlp_rows {
        struct buffer encoded;
        struct map by_hash; /* a row's index, plus one */
    } tables[OTLP_TABLE_COUNT];
    VECTOR(uint32_t) location_by_frame;
};

void otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct profile *profile,
                          struct names *names);
void otlp_dictionary_deinit(struct otlp_dictionary *dictionary);

/** Each of these returns the index of its row. */
uint32_t otlp_string(struct otlp_dictionary *dictionary, const char *text);
uint32_t otlp_text_attribute(struct otlp_dictionary *dictionary, const char *key, const char *text);
uint32_t otlp_number_attribute(struct otlp_dictionary *dictionary, const char *key,
                               uint64_t number);
uint32_t otlp_stack(struct otlp_dictionary *dictionary, stack_id stack, enum stop stop);

/** Append the fields of a ProfilesDictionary. */
void otlp_dictionary_put(const struct otlp_dictionary *dictionary, struct buffer *out);
/** Append an AnyValue that holds @p text. */
void otlp_put_text_value(struct buffer *out, unsigned field, const char *text);
