#include "remote/files.h"

#include "binary/kallsyms.h"
#include "elf/image.h"
#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#define ZIP_MAGIC "PK\3\4"

typedef struct error *block_taker(void *context, struct span block);

static struct error *error_cause(void)
{
    return error_new("%s", errno == ENOENT ? "there is no such file" : strerror(errno));
}

/* Opening a device can have effects, so only what is seen to be a regular file is opened. */
static struct error *open_regular(const char *path, int *fd, uint64_t *size)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_cause();
    if (!S_ISREG(status.st_mode))
        return error_new("it is not a regular file");
    *size = status.st_size;
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return *fd < 0 ? error_cause() : NULL;
}

/* Every block but the last is full, whatever the sizes in which /proc gives its files. */
static struct error *read_blocks(const char *path, block_taker *take, void *context)
{
    OWNED_FD int fd = -1;
    uint64_t size;
    TRY(open_regular(path, &fd, &size));
    OWNED_MEMORY uint8_t *block = memory_new(LINK_BLOCK, 1);
    for (ssize_t got = LINK_BLOCK; got == LINK_BLOCK;) {
        if ((got = fd_read_full(fd, block, LINK_BLOCK)) < 0)
            return error_cause();
        TRY(take(context, (struct span){block, got}));
    }
    return NULL;
}

static struct error *hash_block(void *hash, struct span block)
{
    *(uint64_t *)hash = XXH3_64bits_withSeed(block.bytes, block.size, *(uint64_t *)hash) | 1;
    return NULL;
}

uint64_t files_content_hash(const char *path)
{
    uint64_t hash = 0;
    return error_discard(read_blocks(path, hash_block, &hash)) ? 0 : hash;
}

/* The first lines may be offsets of per-CPU data, which are 0 too. */
static struct error *hash_kallsyms_block(void *hash, struct span block)
{
    if (!*(uint64_t *)hash && (memmem(block.bytes, block.size, "00000000 T _stext\n", 18) ||
                               memmem(block.bytes, block.size, "00000000 t _stext\n", 18)))
        return error_new(
            "the kernel hides its addresses from this user; --sudo or --prepare helps");
    return hash_block(hash, block);
}

static struct error *describe_here(const char *path, struct file_facts *out)
{
    *out = (struct file_facts){0};
    if (strcmp(path, KALLSYMS_PATH) == 0) {
        out->build_id = kernel_build_id();
        return read_blocks(path, hash_kallsyms_block, &out->content_hash);
    }
    OWNED_FD int fd = -1;
    uint64_t size = 0;
    TRY(open_regular(path, &fd, &size));
    OWNED(image) struct image *image = image_from_fd(fd, size);
    char magic[4] = {0};
    if (image)
        *out =
            (struct file_facts){.build_id = image->build_id, .code_hash = image_code_hash(image)};
    else if (!size || read(fd, magic, sizeof magic) < 0 || memcmp(magic, ZIP_MAGIC, 4) != 0)
        return error_new("it is neither an ELF file nor an archive");
    return read_blocks(path, hash_block, &out->content_hash);
}

static struct error *write_block(void *fd, struct span block)
{
    return fd_write_all(*(int *)fd, block) ? NULL : error_errno("cannot write the copy");
}

static struct error *keep_block(void *buffer, struct span block)
{
    if (((struct buffer *)buffer)->count > LINK_BLOCK)
        return error_new("the agent's answer is too long");
    buffer_put(buffer, block.bytes, block.size);
    return NULL;
}

/* The answer is read to its end even if @p take fails, so that the next one is not mixed up. */
static struct error *ask(struct connection *connection, int signals, enum message_type type,
                         const char *path, block_taker *take, void *context)
{
    link_send(connection->link, type, path, strlen(path) + 1);
    OWNED(error) struct error *failure = NULL;
    for (;;) {
        struct pollfd stop = {signals, POLLIN};
        TRY(connection_lost(connection, link_wait(connection->link, &stop, 1, -1)));
        if (stop.revents)
            return error_new("stopped by a signal");
        for (struct message message; link_next(connection->link, &message);) {
            if (message.type == MESSAGE_DONE)
                return failure ? MOVE(failure) : message_outcome(&message, NULL);
            if (!failure)
                failure = take(context, message.bytes);
        }
    }
}

struct error *files_describe(struct connection *connection, int signals, const char *path,
                             struct file_facts *out)
{
    if (!connection)
        return describe_here(path, out);
    SCOPED(buffer) struct buffer answer = {0};
    TRY(ask(connection, signals, MESSAGE_DESCRIBE, path, keep_block, &answer));
    struct cursor cursor = cursor_over(buffer_span(&answer));
    out->code_hash = cursor_u64(&cursor);
    out->content_hash = cursor_u64(&cursor);
    out->build_id = build_id_from(cursor_take(&cursor, cursor.left));
    return cursor.failed ? error_new("the agent's answer is too short") : NULL;
}

struct error *files_fetch(struct connection *connection, int signals, const char *path, int fd)
{
    return connection ? ask(connection, signals, MESSAGE_FETCH, path, write_block, &fd)
                      : read_blocks(path, write_block, &fd);
}

static struct error *send_block(void *link, struct span block)
{
    link_send(link, MESSAGE_RESULT, block.bytes, block.size);
    do {
        TRY(link_wait(link, NULL, 0, link_backlog(link) > LINK_BLOCK ? -1 : 0));
    } while (link_backlog(link) > LINK_BLOCK);
    return NULL;
}

static struct error *send_facts(struct link *link, const char *path)
{
    struct file_facts facts;
    TRY(describe_here(path, &facts));
    SCOPED(buffer) struct buffer answer = {0};
    buffer_put_uint(&answer, facts.code_hash, 8);
    buffer_put_uint(&answer, facts.content_hash, 8);
    buffer_put(&answer, facts.build_id.bytes, facts.build_id.size);
    link_send(link, MESSAGE_RESULT, answer.items, answer.count);
    return NULL;
}

void files_serve(struct link *link, const struct message *request)
{
    OWNED_MEMORY char *path = string_copy(span_string(request->bytes, 0));
    OWNED(error)
    struct error *error = request->type == MESSAGE_DESCRIBE ? send_facts(link, path)
                                                            : read_blocks(path, send_block, link);
    link_send_done(link, 0, error);
}
