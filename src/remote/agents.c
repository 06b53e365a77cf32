#include "remote/agents.h"

#include "base/clock.h"
#include "base/sort.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <xxhash.h>

#define OWN_FILE "/proc/self/exe"

enum { OTHER_BUILDS_KEPT = 2 };

static struct error *open_agent(struct agent_file *agent, const char *path)
{
    TRY(mapped_file_open(&agent->file, path));
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits(agent->file.span.bytes, agent->file.span.size));
    text_hex((struct span){digest.digest, sizeof digest.digest}, agent->digest);
    return NULL;
}

static const char *architecture_of(const char *machine)
{
    static const char *const known[][2] = {
        {"x86_64", "x86_64"}, {"aarch64", "aarch64"}, {"arm64", "aarch64"}, {"armv[78]l", "arm"}};
    for (size_t i = 0; i < ARRAY_COUNT(known); i++)
        if (fnmatch(known[i][0], machine, 0) == 0)
            return known[i][1];
    return NULL;
}

struct error *agent_file_find(struct agent_file *agent, const char *machine)
{
    const char *arch = architecture_of(machine), *chosen = getenv("SONDE_AGENTS");
    if (!arch)
        return error_new("its architecture is '%s'; there are agents for x86_64, aarch64 and ARMv7",
                         machine);
    if (chosen && *chosen) {
        OWNED_MEMORY char *path = string_format("%s/%s/sonde", chosen, arch);
        return error_wrap(open_agent(agent, path), "SONDE_AGENTS");
    }
    OWNED_MEMORY char *own = realpath(OWN_FILE, NULL);
    if (!own)
        return error_errno("cannot find Sonde's own file");
    /* In a build tree; installed; and beside a static build in a build tree. */
    static const char *const patterns[] = {
        "%.*sstatic-%s/sonde", "%.*s../lib/sonde/agents/%s/sonde", "%.*s../static-%s/sonde"};
    for (size_t i = 0; i < ARRAY_COUNT(patterns); i++) {
        OWNED_MEMORY char *path =
            string_format(patterns[i], (int)(text_file_name(own) - own), own, arch);
        if (access(path, F_OK) == 0)
            return open_agent(agent, path);
    }
    return error_new("this Sonde has no agent for %s; build one with 'make static ARCH=%s'", arch,
                     arch);
}

struct error *agent_file_own(struct agent_file *agent)
{
    return open_agent(agent, OWN_FILE);
}

void agent_file_deinit(struct agent_file *agent)
{
    mapped_file_deinit(&agent->file);
}

static bool is_agent_name(const char *name)
{
    size_t prefix = strlen(AGENT_FILE_PREFIX);
    return text_starts_with(name, AGENT_FILE_PREFIX) &&
           strspn(name + prefix, "0123456789abcdef") == AGENT_DIGEST_SIZE - 1;
}

void agents_prune(void)
{
    struct build {
        uint64_t written_ns;
        char name[sizeof((struct dirent *)NULL)->d_name];
    };
    OWNED_MEMORY char *path = realpath(OWN_FILE, NULL);
    if (!path || !is_agent_name(text_file_name(path)))
        return;
    char *own_name = strrchr(path, '/');
    *own_name++ = 0;
    DIR *directory = opendir(path);
    if (!directory)
        return;
    OWNED_VECTOR VECTOR(struct build) others = {0};
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (!is_agent_name(entry->d_name) || text_starts_with(entry->d_name, own_name) ||
            fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        struct build build = {.written_ns = timespec_ns(status.st_mtim)};
        memcpy(build.name, entry->d_name, strlen(entry->d_name) + 1);
        vector_push(&others, build);
    }
    sort_by_leading_key(others.items, others.count, sizeof *others.items);
    for (size_t i = 0; i + OTHER_BUILDS_KEPT < others.count; i++)
        unlinkat(dirfd(directory), others.items[i].name, 0);
    closedir(directory);
}
