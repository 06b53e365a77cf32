#include "symfs/populate.h"

#include "binary/search_paths.h"

#include <errno.h>
#include <sys/stat.h>

#define KALLSYMS_DESTINATION "/kallsyms"
#define VMLINUX_DESTINATION "/vmlinux"
#define ARCHIVE_MEMBER ".apk!/"

/* Private, since it gives away where the kernel lies. */
enum { KALLSYMS_MODE = 0600 };

struct transfer {
    const struct populator *populator;
    struct connection *connection;
    const char *source;
    uint64_t content_hash; /* that the copy must have, or 0 */
};

static char *path_in_tree(const struct populator *populator, const char *destination)
{
    return string_format("%s%s", populator->tree->root, destination);
}

static char *path_in_id_tree(const char *tree, const struct build_id *id, const char *suffix)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    return string_format("%s/.build-id/%.2s/%s%s", tree, hex, hex + 2, suffix);
}

/* Where perf, gdb and Sonde all look for a file by its build id. */
static char *path_by_id(const struct build_id *id)
{
    return path_in_id_tree("/usr/lib/debug", id, ".debug");
}

/* False if an earlier file has it. */
static bool claim_destination(struct populator *populator, const char *destination)
{
    size_t count = strings_count(&populator->claimed_destinations);
    return strings_intern(&populator->claimed_destinations, destination) == count;
}

static struct error *fill(void *context, int fd)
{
    const struct transfer *transfer = context;
    TRY(files_fetch(transfer->connection, transfer->populator->signals, transfer->source, fd));
    OWNED_MEMORY char *copy = string_format("/proc/self/fd/%d", fd);
    if (transfer->content_hash && files_content_hash(copy) != transfer->content_hash)
        return error_new("it changed while it was being fetched");
    return NULL;
}

/*
 * Whether the file at @p destination may be the last copy of a build, once @p identity takes its
 * place. A link to the same build is no copy: the next compilation changes what it leads to.
 */
static bool needs_backup(const struct populator *populator, const char *destination,
                         const struct binary_identity *identity, bool becomes_link)
{
    OWNED_MEMORY char *path = path_in_tree(populator, destination);
    struct stat status;
    if (lstat(path, &status) < 0 || S_ISDIR(status.st_mode))
        return false;
    SCOPED(elf_file) struct elf_file present = {0};
    if (!elf_file_init(&present, path, !identity->build_id.size))
        return S_ISREG(status.st_mode);
    return !binary_identity_matches(identity, &present.identity) ||
           (becomes_link && S_ISREG(status.st_mode));
}

/* perf knows nothing of backups, but follows a link by build id. */
static struct error *link_backups(const struct populator *populator, const char *destination,
                                  const struct binary_identity *current)
{
    OWNED_MEMORY char *path = path_in_tree(populator, destination);
    SCOPED(search_paths) struct search_paths backups = {0};
    search_paths_add_backups(&backups, path);
    vector_each (backup, &backups) {
        SCOPED(elf_file) struct elf_file file = {0};
        if (!elf_file_init(&file, *backup, false) || !file.identity.build_id.size ||
            binary_identity_matches(current, &file.identity))
            continue;
        OWNED_MEMORY char *by_id = path_by_id(&file.identity.build_id);
        OWNED_MEMORY char *by_id_path = path_in_tree(populator, by_id);
        OWNED_MEMORY char *target =
            string_format("../../../../..%s", *backup + strlen(populator->tree->root));
        if (access(by_id_path, F_OK) < 0)
            TRY(sandbox_link(populator->tree, by_id, target, false));
    }
    return NULL;
}

static struct error *put_local(struct populator *populator, const char *destination,
                               const struct elf_file *source, bool copies)
{
    bool keeps_backup = needs_backup(populator, destination, &source->identity, !copies);
    TRY(copies ? sandbox_write(populator->tree, destination, 0666, keeps_backup, fill,
                               &(struct transfer){.populator = populator, .source = source->path})
               : sandbox_link(populator->tree, destination, source->path, keeps_backup));
    populator->tell(populator->context, copies ? OUTCOME_COPIED : OUTCOME_LINKED, destination,
                    source->path);
    return keeps_backup ? link_backups(populator, destination, &source->identity) : NULL;
}

static struct binary_identity identity_from(const struct file_facts *facts)
{
    return (struct binary_identity){.build_id = facts->build_id, .code_hash = facts->code_hash};
}

static struct error *pull(struct populator *populator, const char *destination, const char *path,
                          const struct file_facts *facts)
{
    struct binary_identity identity = identity_from(facts);
    bool keeps_backup = needs_backup(populator, destination, &identity, false);
    TRY(sandbox_write(populator->tree, destination, 0666, keeps_backup, fill,
                      &(struct transfer){.populator = populator,
                                         .connection = populator->connection,
                                         .source = path,
                                         .content_hash = facts->content_hash}));
    populator->tell(populator->context, OUTCOME_PULLED, destination, NULL);
    return keeps_backup ? link_backups(populator, destination, &identity) : NULL;
}

/* Whether a backup of @p destination is that build, and --search has nothing better. */
static bool keep_backup(struct populator *populator, const char *destination,
                        const struct binary_identity *identity)
{
    const struct elf_file *offer = search_index_find(populator->index, identity, true);
    OWNED_MEMORY char *path = path_in_tree(populator, destination);
    SCOPED(elf_file) struct elf_file present = {0};
    if (elf_file_init(&present, path, !identity->build_id.size) &&
        binary_identity_matches(identity, &present.identity))
        return false;
    SCOPED(search_paths) struct search_paths backups = {0};
    search_paths_add_backups(&backups, path);
    vector_each (backup, &backups) {
        SCOPED(elf_file) struct elf_file file = {0};
        struct stat status;
        if (!elf_file_init(&file, *backup, !identity->build_id.size) ||
            !binary_identity_matches(identity, &file.identity) ||
            (offer && offer->richness > file.richness) ||
            (populator->copies && lstat(*backup, &status) == 0 && S_ISLNK(status.st_mode)))
            continue;
        populator->tell(populator->context, OUTCOME_KEPT, *backup + strlen(populator->tree->root),
                        NULL);
        return true;
    }
    return false;
}

static bool keep_if_equal(struct populator *populator, const char *destination,
                          uint64_t content_hash)
{
    OWNED_MEMORY char *path = path_in_tree(populator, destination);
    bool is_equal = files_content_hash(path) == content_hash;
    if (is_equal)
        populator->tell(populator->context, OUTCOME_KEPT, destination, NULL);
    return is_equal;
}

/* Fill @p destination without the target, if it has the right file or if @p offer is an unstripped
 * one.
 */
static struct error *keep_or_improve(struct populator *populator, const char *destination,
                                     const struct binary_identity *identity,
                                     const struct elf_file *offer, bool *is_done)
{
    OWNED_MEMORY char *path = path_in_tree(populator, destination);
    SCOPED(elf_file) struct elf_file present = {0};
    bool is_present = elf_file_init(&present, path, !identity->build_id.size) &&
                      binary_identity_matches(identity, &present.identity);
    struct stat status;
    *is_done = true;
    if (offer && offer->richness > (is_present ? present.richness : STRIPPED))
        return put_local(populator, destination, offer, populator->copies);
    if (is_present && populator->copies && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return put_local(populator, destination, &present, true);
    if (is_present)
        populator->tell(populator->context, OUTCOME_KEPT, destination, NULL);
    *is_done = is_present;
    return NULL;
}

/* For a file that has no path of its own: a separate debug file, or a second build of one path. */
static struct error *offer_by_id(struct populator *populator, const struct elf_file *offer)
{
    if (!offer || !offer->identity.build_id.size)
        return NULL;
    OWNED_MEMORY char *destination = path_by_id(&offer->identity.build_id);
    bool is_done;
    return claim_destination(populator, destination)
               ? keep_or_improve(populator, destination, &offer->identity, offer, &is_done)
               : NULL;
}

static struct error *describe(struct populator *populator, const struct wanted_file *wanted_file,
                              const char *path, struct file_facts *facts)
{
    if (populator->connection)
        return error_wrap(files_describe(populator->connection, populator->signals, path, facts),
                          "on the target");
    if (!wanted_file->is_from_here && !binary_identity_is_known(&wanted_file->identity))
        return error_new("nothing shows that this machine's file is the target's; use --remote");
    return error_wrap(files_describe(NULL, populator->signals, path, facts), "on this machine");
}

static struct error *pull_build(struct populator *populator, const struct wanted_file *wanted_file,
                                const char *destination, const struct binary_identity *identity)
{
    struct file_facts facts;
    TRY(describe(populator, wanted_file, wanted_file->path, &facts));
    struct binary_identity found = identity_from(&facts);
    if (!binary_identity_matches(identity, &found))
        return error_new("on %s it is another build",
                         populator->connection ? "the target" : "this machine");
    return pull(populator, destination, wanted_file->path, &facts);
}

static bool is_fatal(const struct populator *populator, const struct error *error)
{
    if (poll(&(struct pollfd){populator->signals, POLLIN}, 1, 0) > 0 ||
        (populator->connection && link_is_lost(populator->connection->link)))
        return true;
    return error->code == ENOSPC || error->code == EDQUOT || error->code == EFBIG ||
           error->code == EROFS || error->code == EIO;
}

static struct error *populate_build(struct populator *populator,
                                    const struct wanted_file *wanted_file, const char *destination,
                                    const struct binary_identity *identity)
{
    const struct elf_file *offer = search_index_find(populator->index, identity, true);
    bool is_done;
    TRY(keep_or_improve(populator, destination, identity, offer, &is_done));
    if (is_done)
        return NULL;
    OWNED(error) struct error *error = pull_build(populator, wanted_file, destination, identity);
    if (!error || is_fatal(populator, error))
        return MOVE(error);
    /* A stripped file still has its unwind tables and its exported names. */
    SCOPED(elf_file) struct elf_file copy = {0};
    if (!offer && wanted_file->copy && elf_file_init(&copy, wanted_file->copy, true) &&
        binary_identity_matches(identity, &copy.identity))
        return put_local(populator, destination, &copy, true);
    return offer ? put_local(populator, destination, offer, populator->copies) : MOVE(error);
}

static struct error *populate_debug_file(struct populator *populator,
                                         const struct binary_identity *identity)
{
    const struct elf_file *debug = search_index_find(populator->index, identity, false);
    const struct elf_file *whole = search_index_find(populator->index, identity, true);
    return debug && (!whole || debug->richness > whole->richness) ? offer_by_id(populator, debug)
                                                                  : NULL;
}

static struct error *populate_archive(struct populator *populator,
                                      const struct wanted_file *wanted_file, const char *path)
{
    if (!claim_destination(populator, path))
        return NULL;
    struct file_facts facts;
    TRY(describe(populator, &(struct wanted_file){.is_from_here = wanted_file->is_from_here}, path,
                 &facts));
    return keep_if_equal(populator, path, facts.content_hash) ? NULL
                                                              : pull(populator, path, path, &facts);
}

static struct error *populate_member(struct populator *populator,
                                     const struct wanted_file *wanted_file, const char *separator)
{
    const struct elf_file *offer =
        search_index_find(populator->index, &wanted_file->identity, true);
    TRY(offer_by_id(populator, offer));
    TRY(populate_debug_file(populator, &wanted_file->identity));
    OWNED_MEMORY char *archive =
        string_format("%.*s", (int)(separator - wanted_file->path), wanted_file->path);
    TRY(sandbox_check_path(archive));
    return populate_archive(populator, wanted_file, archive);
}

/* Where the recording has no identity, it is that of the target's file, or else of VTune's copy. */
static struct error *identify(struct populator *populator, const struct wanted_file *wanted_file,
                              struct binary_identity *out)
{
    *out = wanted_file->identity;
    if (binary_identity_is_known(out))
        return NULL;
    struct file_facts facts;
    OWNED(error) struct error *error = describe(populator, wanted_file, wanted_file->path, &facts);
    if (error && (!wanted_file->copy || is_fatal(populator, error)))
        return MOVE(error);
    if (error && error_discard(files_describe(NULL, populator->signals, wanted_file->copy, &facts)))
        return error_wrap(MOVE(error), "VTune's copy %s cannot be used", wanted_file->copy);
    *out = identity_from(&facts);
    return NULL;
}

static struct error *populate_one(struct populator *populator,
                                  const struct wanted_file *wanted_file)
{
    TRY(sandbox_check_path(wanted_file->path));
    const char *separator = strstr(wanted_file->path, ARCHIVE_MEMBER);
    if (separator)
        return populate_member(populator, wanted_file, separator + strcspn(ARCHIVE_MEMBER, "!"));
    struct binary_identity identity;
    TRY(identify(populator, wanted_file, &identity));
    if (!binary_identity_is_known(&identity))
        return populate_archive(populator, wanted_file, wanted_file->path);
    TRY(populate_debug_file(populator, &identity));
    if (keep_backup(populator, wanted_file->path, &identity))
        return NULL;
    if (claim_destination(populator, wanted_file->path))
        return populate_build(populator, wanted_file, wanted_file->path, &identity);
    if (!identity.build_id.size)
        return error_new("another build has its place, and it has no build id to go by");
    OWNED_MEMORY char *destination = path_by_id(&identity.build_id);
    return claim_destination(populator, destination)
               ? populate_build(populator, wanted_file, destination, &identity)
               : NULL;
}

static struct error *tell_if_missing(struct populator *populator, const char *path,
                                     struct error *error)
{
    if (!error || is_fatal(populator, error))
        return error_wrap(error, "%s", path);
    populator->tell(populator->context, OUTCOME_MISSING, path, error->message);
    error_destroy(error);
    return NULL;
}

struct error *populate_binaries(struct populator *populator, struct wanted_files *wanted_files)
{
    vector_each (wanted_file, &wanted_files->all) {
        if (!wanted_file->has_samples || wanted_file->is_handled || wanted_file->is_kernel)
            continue;
        if (poll(&(struct pollfd){populator->signals, POLLIN}, 1, 0) > 0)
            return error_new("stopped by a signal");
        wanted_file->is_handled = true;
        TRY(tell_if_missing(populator, wanted_file->path, populate_one(populator, wanted_file)));
    }
    return NULL;
}

static struct error *copy_kallsyms(void *context, int fd)
{
    OWNED_MEMORY char *path = path_in_tree(context, KALLSYMS_DESTINATION);
    SCOPED(buffer) struct buffer text = {0};
    TRY(file_read(path, &text));
    return fd_write_all(fd, buffer_span(&text)) ? NULL : error_errno("cannot copy it");
}

/* Readers look here first, so it serves this kernel's recordings after the next kernel's came. */
static struct error *store_kallsyms_by_id(struct populator *populator, const struct build_id *id)
{
    if (!id->size)
        return NULL;
    OWNED_MEMORY char *destination = path_in_id_tree("", id, KALLSYMS_DESTINATION);
    OWNED_MEMORY char *path = path_in_tree(populator, destination);
    OWNED_MEMORY char *source = path_in_tree(populator, KALLSYMS_DESTINATION);
    return files_content_hash(path) == files_content_hash(source)
               ? NULL
               : sandbox_write(populator->tree, destination, KALLSYMS_MODE, false, copy_kallsyms,
                               populator);
}

static struct error *populate_kallsyms(struct populator *populator,
                                       const struct wanted_file *kernel)
{
    struct file_facts facts;
    TRY(describe(populator, kernel, KALLSYMS_PATH, &facts));
    /* Android lets few read the kernel's id, and a recording from here is trusted without one. */
    bool is_checked = kernel->identity.build_id.size &&
                      (facts.build_id.size || (!populator->connection && !kernel->is_from_here));
    if (is_checked && !build_id_matches(&kernel->identity.build_id, &facts.build_id))
        return error_new("%s runs another kernel",
                         populator->connection ? "the target" : "this machine");
    if (!keep_if_equal(populator, KALLSYMS_DESTINATION, facts.content_hash)) {
        TRY(sandbox_write(populator->tree, KALLSYMS_DESTINATION, KALLSYMS_MODE, false, fill,
                          &(struct transfer){.populator = populator,
                                             .connection = populator->connection,
                                             .source = KALLSYMS_PATH}));
        populator->tell(populator->context, OUTCOME_PULLED, KALLSYMS_DESTINATION, NULL);
    }
    return store_kallsyms_by_id(populator,
                                facts.build_id.size ? &facts.build_id : &kernel->identity.build_id);
}

struct error *populate_kernel(struct populator *populator, const struct wanted_files *wanted_files)
{
    const struct wanted_file *kernel = NULL;
    vector_each (wanted_file, &wanted_files->all)
        if (wanted_file->is_kernel && wanted_file->has_samples &&
            (!kernel || !kernel->identity.build_id.size))
            kernel = wanted_file;
    if (!kernel && !populator->connection)
        return NULL;
    const struct elf_file *image =
        kernel ? search_index_find(populator->index, &kernel->identity, true) : NULL;
    bool is_done;
    if (image)
        TRY(tell_if_missing(
            populator, VMLINUX_DESTINATION,
            keep_or_improve(populator, VMLINUX_DESTINATION, &kernel->identity, image, &is_done)));
    return tell_if_missing(
        populator, KALLSYMS_PATH,
        populate_kallsyms(populator, kernel ? kernel : &(struct wanted_file){0}));
}

void populator_deinit(struct populator *populator)
{
    strings_deinit(&populator->claimed_destinations);
}
