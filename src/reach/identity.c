#include "reach/identity.h"

struct reach_identity reach_identity_from_hash(uint16_t machine, enum reach_id_kind kind,
                                               uint64_t hash)
{
    struct span bytes = {(const uint8_t *)&hash, sizeof hash};
    return (struct reach_identity){.machine = machine, .kind = kind, .id = build_id_from(bytes)};
}

struct reach_identity reach_identity_of(const struct image *image)
{
    if (image->build_id.size)
        return (struct reach_identity){
            .machine = image->machine, .kind = REACH_ID_BUILD_ID, .id = image->build_id};
    uint64_t hash = REACH_HASH_SEED;
    vector_each (segment, &image->segments) {
        struct span code = span_slice(image->bytes, segment->file_offset, segment->file_size);
        if (segment->executable)
            hash = reach_hash_segment(hash, code.bytes, code.size, segment->file_offset);
    }
    return reach_identity_from_hash(image->machine, REACH_ID_SEGMENT_HASH, hash);
}

bool reach_identity_fits(const struct reach_identity *identity, const struct binary *binary)
{
    const struct image *image = binary_image(binary);
    if (!image || (identity->kind == REACH_ID_BUILD_ID) != (image->build_id.size != 0))
        return false;
    struct reach_identity own =
        identity->kind == REACH_ID_TEXT_HASH
            ? reach_identity_from_hash(image->machine, REACH_ID_TEXT_HASH, binary->code_hash)
            : reach_identity_of(image);
    return own.kind == identity->kind && memcmp(&own.id, &identity->id, sizeof own.id) == 0;
}

struct binary *reach_identity_find(const struct reach_identity *identity, const char *path,
                                   struct binary_store *store)
{
    struct binary_query query = {.path = path};
    if (identity->kind == REACH_ID_BUILD_ID)
        query.build_id = identity->id;
    struct binary *binary = binary_store_find(store, &query);
    return reach_identity_fits(identity, binary) ? binary : NULL;
}

struct error *reach_open_binary(struct binary_store *store, const char *path, struct binary **out)
{
    OWNED(image) struct image *image = NULL;
    TRY(image_open(path, &image));
    OWNED_MEMORY char *absolute = realpath(path, NULL);
    if (!absolute)
        return error_errno("cannot open %s", path);
    *out = binary_store_find(store,
                             &(struct binary_query){.path = absolute, .build_id = image->build_id});
    return binary_image(*out) ? NULL : error_new("%s changed while it was read", path);
}
