/* Which file is the build that a dump names. */
#pragma once

#include "binary/store.h"
#include "reach/coverage.h"

/** As libsonde-reach names the same binary from inside a process. */
struct reach_identity reach_identity_of(const struct image *image);
struct reach_identity reach_identity_from_hash(uint16_t machine, enum reach_id_kind kind,
                                               uint64_t hash);
bool reach_identity_fits(const struct reach_identity *identity, const struct binary *binary);
/** The binary at @p path if it is that build, or NULL. The store owns it. */
struct binary *reach_identity_find(const struct reach_identity *identity, const char *path,
                                   struct binary_store *store);
/** Open a binary that the user named. The store, which has no symfs, owns it. */
MUST_CHECK struct error *reach_open_binary(struct binary_store *store, const char *path,
                                           struct binary **out);
