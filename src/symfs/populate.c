#include "symfs/populate.h"

#include "binary/search_paths.h"

#include <errno.h>
#include <sys/stat.h>

#define KALLSYMS_PLACE "/kallsyms"
#define VMLINUX_PLACE "/vmlinux"
#define ARCHIVE_MEMBER ".apk!/"

/* Private, since it gives away where the kernel lies. */
enum { KALLSYMS_MODE = 0600 };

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

static char *place_in_id_tree(const char *tree, const struct build_id *id, const char *suffix)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    return string_format("%s/.build-id/%.2s/%s%s", tree, hex, hex + 2, suffix);
}

/* Where perf, gdb and Sonde all look for a file by its build id. */
static char *place_by_id(const struct build_id *id)
{
    return place_in_id_tree("/usr/lib/debug", id, ".debug");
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

/*
 * Whether the file at @p place may be the last copy of a build, once @p identity takes its place.
 * A link to the same build is no copy: the next compilation changes what it leads to.
 */
static bool needs_backup(const struct stock *stock, const char *place,
                         const struct identity *identity, bool becomes_link)
{
    OWNED_MEMORY char *path = path_in_tree(stock, place);
    struct stat status;
    if (lstat(path, &status) < 0 || S_ISDIR(status.st_mode))
        return false;
    SCOPED(elf_file) struct elf_file present = {0};
    if (!elf_file_init(&present, path, !identity->build_id.size))
        return S_ISREG(status.st_mode);
    return !identity_matches(identity, &present.identity) ||
           (becomes_link && S_ISREG(status.st_mode));
}

/* perf knows nothing of backups, but follows a link by build id. */
static struct error *link_backups(const struct stock *stock, const char *place,
                                  const struct identity *current)
{
    OWNED_MEMORY char *path = path_in_tree(stock, place);
    SCOPED(places) struct places backups = {0};
    places_add_backups(&backups, path);
    vector_each (backup, &backups) {
        SCOPED(elf_file) struct elf_file file = {0};
        if (!elf_file_init(&file, *backup, false) || !file.identity.build_id.size ||
            identity_matches(current, &file.identity))
            continue;
        OWNED_MEMORY char *by_id = place_by_id(&file.identity.build_id);
        OWNED_MEMORY char *by_id_path = path_in_tree(stock, by_id);
        OWNED_MEMORY char *target =
            string_format("../../../../..%s", *backup + strlen(stock->tree->root));
        if (access(by_id_path, F_OK) < 0)
            TRY(sandbox_link(stock->tree, by_id, target, false));
    }
    return NULL;
}

static struct error *put_local(struct stock *stock, const char *place,
                               const struct elf_file *source, bool copies)
{
    bool keeps_backup = needs_backup(stock, place, &source->identity, !copies);
    TRY(copies ? sandbox_write(stock->tree, place, 0666, keeps_backup, fill,
                               &(struct transfer){.stock = stock, .source = source->path})
               : sandbox_link(stock->tree, place, source->path, keeps_backup));
    stock->tell(stock->context, copies ? OUTCOME_COPIED : OUTCOME_LINKED, place, source->path);
    return keeps_backup ? link_backups(stock, place, &source->identity) : NULL;
}

static struct identity identity_from(const struct file_facts *facts)
{
    return (struct identity){.build_id = facts->build_id, .code_hash = facts->code_hash};
}

static struct error *pull(struct stock *stock, const char *place, const char *path,
                          const struct file_facts *facts)
{
    struct identity identity = identity_from(facts);
    bool keeps_backup = needs_backup(stock, place, &identity, false);
    TRY(sandbox_write(stock->tree, place, 0666, keeps_backup, fill,
                      &(struct transfer){.stock = stock,
                                         .connection = stock->connection,
                                         .source = path,
                                         .content_hash = facts->content_hash}));
    stock->tell(stock->context, OUTCOME_PULLED, place, NULL);
    return keeps_backup ? link_backups(stock, place, &identity) : NULL;
}

/* Whether a backup of @p place is that build, and --search has nothing better. */
static bool keep_backup(struct stock *stock, const char *place, const struct identity *identity)
{
    const struct elf_file *offer = shelf_find(stock->shelf, identity, true);
    OWNED_MEMORY char *path = path_in_tree(stock, place);
    SCOPED(elf_file) struct elf_file present = {0};
    if (elf_file_init(&present, path, !identity->build_id.size) &&
        identity_matches(identity, &present.identity))
        return false;
    SCOPED(places) struct places backups = {0};
    places_add_backups(&backups, path);
    vector_each (backup, &backups) {
        SCOPED(elf_file) struct elf_file file = {0};
        struct stat status;
        if (!elf_file_init(&file, *backup, !identity->build_id.size) ||
            !identity_matches(identity, &file.identity) ||
            (offer && offer->richness > file.richness) ||
            (stock->copies && lstat(*backup, &status) == 0 && S_ISLNK(status.st_mode)))
            continue;
        stock->tell(stock->context, OUTCOME_KEPT, *backup + strlen(stock->tree->root), NULL);
        return true;
    }
    return false;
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
        return put_local(stock, place, offer, stock->copies);
    if (is_present && stock->copies && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return put_local(stock, place, &present, true);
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

static struct error *pull_build(struct stock *stock, const struct need *need, const char *place,
                                const struct identity *identity)
{
    struct file_facts facts;
    TRY(describe(stock, need, need->path, &facts));
    struct identity found = identity_from(&facts);
    if (!identity_matches(identity, &found))
        return error_new("on %s it is another build",
                         stock->connection ? "the target" : "this machine");
    return pull(stock, place, need->path, &facts);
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
        return put_local(stock, place, &copy, true);
    return offer ? put_local(stock, place, offer, stock->copies) : MOVE(error);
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
    return keep_if_equal(stock, path, facts.content_hash) ? NULL : pull(stock, path, path, &facts);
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
    if (keep_backup(stock, need->path, &identity))
        return NULL;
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

static struct error *copy_kallsyms(void *context, int fd)
{
    OWNED_MEMORY char *path = path_in_tree(context, KALLSYMS_PLACE);
    SCOPED(buffer) struct buffer text = {0};
    TRY(file_read(path, &text));
    return fd_write_all(fd, buffer_span(&text)) ? NULL : error_errno("cannot copy it");
}

/* Readers look here first, so it serves this kernel's recordings after the next kernel's came. */
static struct error *store_kallsyms_by_id(struct stock *stock, const struct build_id *id)
{
    if (!id->size)
        return NULL;
    OWNED_MEMORY char *place = place_in_id_tree("", id, KALLSYMS_PLACE);
    OWNED_MEMORY char *path = path_in_tree(stock, place);
    OWNED_MEMORY char *source = path_in_tree(stock, KALLSYMS_PLACE);
    return files_content_hash(path) == files_content_hash(source)
               ? NULL
               : sandbox_write(stock->tree, place, KALLSYMS_MODE, false, copy_kallsyms, stock);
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
    if (!keep_if_equal(stock, KALLSYMS_PLACE, facts.content_hash)) {
        TRY(sandbox_write(stock->tree, KALLSYMS_PLACE, KALLSYMS_MODE, false, fill,
                          &(struct transfer){.stock = stock,
                                             .connection = stock->connection,
                                             .source = KALLSYMS_PATH}));
        stock->tell(stock->context, OUTCOME_PULLED, KALLSYMS_PLACE, NULL);
    }
    return store_kallsyms_by_id(stock,
                                facts.build_id.size ? &facts.build_id : &kernel->identity.build_id);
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
