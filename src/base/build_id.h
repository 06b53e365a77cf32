#pragma once

#include "base/cursor.h"

enum { BUILD_ID_MAX = 32, BUILD_ID_TEXT_SIZE = BUILD_ID_MAX * 2 + 1 };

/** Zero is "none". Bytes past `size` are zero. */
struct build_id {
    uint32_t size;
    uint8_t bytes[BUILD_ID_MAX];
};

/** A longer id is cut to BUILD_ID_MAX bytes. */
struct build_id build_id_from(struct span bytes);
/** The GNU build id among ELF @p notes. */
struct build_id build_id_from_notes(struct span notes);
/** Whether both name one build. perf.data pads ids with zeros, or cuts them, to 20 bytes. */
bool build_id_matches(const struct build_id *a, const struct build_id *b);
/** The size of @p id without the zeros with which perf.data pads a shorter one. */
size_t build_id_true_size(const struct build_id *id);
/** The reverse of build_id_format(). It ends at the first character that is no digit. */
struct build_id build_id_parse(const char *hex);
void build_id_format(const struct build_id *id, char out[BUILD_ID_TEXT_SIZE]);
