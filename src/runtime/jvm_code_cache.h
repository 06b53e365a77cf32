/* Finds the blob that held an address when a sample was taken. */
#pragma once

#include "runtime/jvm_blob.h"

struct jvm_code_heap {
    uint64_t start, end, segmap;
    unsigned log2_segment;
};

struct jvm_known_blob {
    uint64_t address;
    struct jvm_blob *blob;
};

struct jvm_code_cache {
    struct jvm_methods *methods;
    VECTOR(struct jvm_code_heap) heaps;
    VECTOR(struct jvm_known_blob) blobs; /* by address */
    size_t copied_bytes;
};

void jvm_code_cache_init(struct jvm_code_cache *cache, struct jvm_methods *methods);
void jvm_code_cache_deinit(struct jvm_code_cache *cache);

bool jvm_code_cache_holds(const struct jvm_code_cache *cache, uint64_t address);
/** NULL, or a blob that is valid until the next call. See jvm_blob_was_there(). */
struct jvm_blob *jvm_code_cache_find(struct jvm_code_cache *cache, uint64_t address,
                                     uint64_t time_ns);
