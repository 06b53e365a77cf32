#include "symfs/stock.h"

#include <errno.h>
#include <sys/stat.h>

#define KALLSYMS_PLACE "/kallsyms"
#define VMLINUX_PLACE "/vmlinux"
#define ARCHIVE_MEMBER ".apk!/"

struct transfer {
    const struct stock *stock;
    struct connection *connection;
    const char *source;
    uint64_t content_hash; /* that the copy must have, or 0 */
};

static char *path_in_tree(const struct stock *stock, const char *place)
{
    return string_format("%s%s", stock->tree->root, place);
}

/* Where perf, gdb and Sonde all look for a file by its build id. */
static char *place_by_id(const struct build_id *id)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    return string_format("/usr/lib/debug/.build-id/%.2s/%s.debug", hex, hex + 2);
}

/* False if an earlier need has it. */
static bool take_place(struct stock *stock, const char *place)
{
    size_t count = strings_count(&stock->taken_places);
    return strings_intern(&stock->taken_places, place) == count;
}

static struct error *fill(void *context, int fd)
{
    const struct transfer *transfer = context;
    TRY(files_fetch(transfer->connection, transfer->stock->signals, transfer->source, fd));
    OWNED_MEMORY char *copy = string_format("/proc/self/fd/%d", fd);
    if (transfer->content_hash && files_content_hash(copy) != transfer->content_hash)
        return error_new("it changed while it was being fetched");
    return NULL;
}

static struct error *put_local(struct stock *stock, const char *place, const char *source,
                               bool copies)
{
    TRY(copies ? sandbox_write(stock->tree, place, 0666, fill,
                               &(struct transfer){stock, .source = source})
               : sandbox_link(stock->tree, place, source));
    stock->tell(stock->context, copies ? OUTCOME_COPIED : OUTCOME_LINKED, place, source);
    return NULL;
}

static struct error *pull(struct stock *stock, const char *place, const char *path, mode_t mode,
                          uint64_t content_hash)
{
    TRY(sandbox_write(stock->tree, place, mode, fill,
                      &(struct transfer){stock, stock->connection, path, content_hash}));
    stock->tell(stock->context, OUTCOME_PULLED, place, NULL);
    return NULL;
}

static bool keep_if_equal(struct stock *stock, const char *place, uint64_t content_hash)
{
    OWNED_MEMORY char *path = path_in_tree(stock, place);
    bool is_equal = files_content_hash(path) == content_hash;
    if (is_equal)
        stock->tell(stock->context, OUTCOME_KEPT, place, NULL);
    return is_equal;
}

/* Settle @p place without the target, if it has the right file or if @p offer is an unstripped one.
 */
static struct error *keep_or_improve(struct stock *stock, const char *place,
                                     const struct identity *identity, const struct elf_file *offer,
                                     bool *is_done)
{
    OWNED_MEMORY char *path = path_in_tree(stock, place);
    SCOPED(elf_file) struct elf_file present = {0};
    bool is_present = elf_file_init(&present, path, !identity->build_id.size) &&
                      identity_matches(identity, &present.identity);
    struct stat status;
    *is_done = true;
    if (offer && offer->richness > (is_present ? present.richness : STRIPPED))
        return put_local(stock, place, offer->path, stock->copies);
    if (is_present && stock->copies && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return put_local(stock, place, present.path, true);
    if (is_present)
        stock->tell(stock->context, OUTCOME_KEPT, place, NULL);
    *is_done = is_present;
    return NULL;
}

/* For a file that has no place of its own: a separate debug file, or a second build of one path. */
static struct error *offer_by_id(struct stock *stock, const struct elf_file *offer)
{
    if (!offer || !offer->identity.build_id.size)
        return NULL;
    OWNED_MEMORY char *place = place_by_id(&offer->identity.build_id);
    bool is_done;
    return take_place(stock, place)
               ? keep_or_improve(stock, place, &offer->identity, offer, &is_done)
               : NULL;
}

static struct error *describe(struct stock *stock, const struct need *need, const char *path,
                              struct file_facts *facts)
{
    if (stock->connection)
        return error_wrap(files_describe(stock->connection, stock->signals, path, facts),
                          "on the target");
    if (!need->is_from_here && !identity_is_known(&need->identity))
        return error_new("nothing shows that this machine's file is the target's; use --remote");
    return error_wrap(files_describe(NULL, stock->signals, path, facts), "on this machine");
}

static struct identity identity_from(const struct file_facts *facts)
{
    return (struct identity){facts->build_id, facts->code_hash};
}

static struct error *pull_build(struct stock *stock, const struct need *need, const char *place,
                                const struct identity *identity)
{
    struct file_facts facts;
    TRY(describe(stock, need, need->path, &facts));
    struct identity found = identity_from(&facts);
    if (!identity_matches(identity, &found))
        return error_new("on %s it is another build",
                         stock->connection ? "the target" : "this machine");
    return pull(stock, place, need->path, 0666, facts.content_hash);
}

static bool is_fatal(const struct stock *stock, const struct error *error)
{
    if (poll(&(struct pollfd){stock->signals, POLLIN}, 1, 0) > 0 ||
        (stock->connection && link_is_lost(stock->connection->link)))
        return true;
    return error->code == ENOSPC || error->code == EDQUOT || error->code == EFBIG ||
           error->code == EROFS || error->code == EIO;
}

static struct error *stock_build(struct stock *stock, const struct need *need, const char *place,
                                 const struct identity *identity)
{
    const struct elf_file *offer = shelf_find(stock->shelf, identity, true);
    bool is_done;
    TRY(keep_or_improve(stock, place, identity, offer, &is_done));
    if (is_done)
        return NULL;
    OWNED(error) struct error *error = pull_build(stock, need, place, identity);
    if (!error || is_fatal(stock, error))
        return MOVE(error);
    /* A stripped file still has its unwind tables and its exported names. */
    SCOPED(elf_file) struct elf_file copy = {0};
    if (!offer && need->copy && elf_file_init(&copy, need->copy, true) &&
        identity_matches(identity, &copy.identity))
        return put_local(stock, place, copy.path, true);
    return offer ? put_local(stock, place, offer->path, stock->copies) : MOVE(error);
}

static struct error *stock_debug_file(struct stock *stock, const struct identity *identity)
{
    const struct elf_file *debug = shelf_find(stock->shelf, identity, false);
    const struct elf_file *whole = shelf_find(stock->shelf, identity, true);
    return debug && (!whole || debug->richness > whole->richness) ? offer_by_id(stock, debug)
                                                                  : NULL;
}

static struct error *stock_archive(struct stock *stock, const struct need *need, const char *path)
{
    if (!take_place(stock, path))
        return NULL;
    struct file_facts facts;
    TRY(describe(stock, &(struct need){.is_from_here = need->is_from_here}, path, &facts));
    return keep_if_equal(stock, path, facts.content_hash)
               ? NULL
               : pull(stock, path, path, 0666, facts.content_hash);
}

static struct error *stock_member(struct stock *stock, const struct need *need, const char *mark)
{
    const struct elf_file *offer = shelf_find(stock->shelf, &need->identity, true);
    TRY(offer_by_id(stock, offer));
    TRY(stock_debug_file(stock, &need->identity));
    OWNED_MEMORY char *archive = string_format("%.*s", (int)(mark - need->path), need->path);
    TRY(sandbox_check_path(archive));
    return stock_archive(stock, need, archive);
}

/* Where the recording has no identity, it is that of the target's file, or else of VTune's copy. */
static struct error *identify(struct stock *stock, const struct need *need, struct identity *out)
{
    *out = need->identity;
    if (identity_is_known(out))
        return NULL;
    struct file_facts facts;
    OWNED(error) struct error *error = describe(stock, need, need->path, &facts);
    if (error && (!need->copy || is_fatal(stock, error)))
        return MOVE(error);
    if (error && error_discard(files_describe(NULL, stock->signals, need->copy, &facts)))
        return error_wrap(MOVE(error), "VTune's copy %s cannot be used", need->copy);
    *out = identity_from(&facts);
    return NULL;
}

static struct error *stock_one(struct stock *stock, const struct need *need)
{
    TRY(sandbox_check_path(need->path));
    const char *mark = strstr(need->path, ARCHIVE_MEMBER);
    if (mark)
        return stock_member(stock, need, mark + strcspn(ARCHIVE_MEMBER, "!"));
    struct identity identity;
    TRY(identify(stock, need, &identity));
    if (!identity_is_known(&identity))
        return stock_archive(stock, need, need->path);
    TRY(stock_debug_file(stock, &identity));
    if (take_place(stock, need->path))
        return stock_build(stock, need, need->path, &identity);
    if (!identity.build_id.size)
        return error_new("another build has its place, and it has no build id to go by");
    OWNED_MEMORY char *place = place_by_id(&identity.build_id);
    return take_place(stock, place) ? stock_build(stock, need, place, &identity) : NULL;
}

static struct error *tell_if_missing(struct stock *stock, const char *path, struct error *error)
{
    if (!error || is_fatal(stock, error))
        return error_wrap(error, "%s", path);
    stock->tell(stock->context, OUTCOME_MISSING, path, error->message);
    error_destroy(error);
    return NULL;
}

struct error *stock_binaries(struct stock *stock, struct needs *needs)
{
    vector_each (need, &needs->all) {
        if (!need->has_samples || need->is_settled || need->is_kernel)
            continue;
        if (poll(&(struct pollfd){stock->signals, POLLIN}, 1, 0) > 0)
            return error_new("stopped by a signal");
        need->is_settled = true;
        TRY(tell_if_missing(stock, need->path, stock_one(stock, need)));
    }
    return NULL;
}

static struct error *stock_kallsyms(struct stock *stock, const struct need *kernel)
{
    struct file_facts facts;
    TRY(describe(stock, kernel, KALLSYMS_PATH, &facts));
    /* Android lets few read the kernel's id, and a recording from here is trusted without one. */
    bool is_checked = kernel->identity.build_id.size &&
                      (facts.build_id.size || (!stock->connection && !kernel->is_from_here));
    if (is_checked && !build_id_matches(&kernel->identity.build_id, &facts.build_id))
        return error_new("%s runs another kernel",
                         stock->connection ? "the target" : "this machine");
    /* Private, since it gives away where the kernel lies. */
    return keep_if_equal(stock, KALLSYMS_PLACE, facts.content_hash)
               ? NULL
               : pull(stock, KALLSYMS_PLACE, KALLSYMS_PATH, 0600, 0);
}

struct error *stock_kernel(struct stock *stock, const struct needs *needs)
{
    const struct need *kernel = NULL;
    vector_each (need, &needs->all)
        if (need->is_kernel && need->has_samples && (!kernel || !kernel->identity.build_id.size))
            kernel = need;
    if (!kernel && !stock->connection)
        return NULL;
    const struct elf_file *image =
        kernel ? shelf_find(stock->shelf, &kernel->identity, true) : NULL;
    bool is_done;
    if (image)
        TRY(tell_if_missing(
            stock, VMLINUX_PLACE,
            keep_or_improve(stock, VMLINUX_PLACE, &kernel->identity, image, &is_done)));
    return tell_if_missing(stock, KALLSYMS_PATH,
                           stock_kallsyms(stock, kernel ? kernel : &(struct need){0}));
}

void stock_deinit(struct stock *stock)
{
    strings_deinit(&stock->taken_places);
}
