#include "engine/preload.h"

#include "elf/image.h"
#include "engine/embedded_library.h"
#include "os/launch.h"
#include "unwind/arch.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/xattr.h>

static char *find_library(const char *name)
{
    static const char *const directories[] = {".", LIBDIR_FROM_BINDIR, LIBDIR_FROM_BINDIR "/sonde"};
    OWNED_MEMORY char *directory = realpath("/proc/self/exe", NULL);
    if (!directory)
        return NULL;
    *strrchr(directory, '/') = 0;
    char *found = NULL;
    for (size_t i = 0; !found && i < ARRAY_COUNT(directories); i++) {
        OWNED_MEMORY char *path = string_format("%s/%s/%s", directory, directories[i], name);
        found = realpath(path, NULL);
    }
    return found;
}

/* The list in the variable @p name, with @p item at its end. */
static char *extended_variable(const char *name, const char *item)
{
    const char *former = getenv(name);
    return former && *former ? string_format("%s:%s", former, item) : string_copy(item);
}

struct error *preload_find(const char *name, char **path)
{
    *path = find_library(name);
    if (!*path)
        TRY(embedded_library_unpack(name, path));
    if (!*path)
        return error_new("%s is neither beside the sonde executable nor installed with it", name);
    return NULL;
}

static struct error *check_path(const char *path)
{
    if (strpbrk(path, " :"))
        return error_new("%s cannot be preloaded: the loader splits paths at spaces and colons",
                         path);
    return NULL;
}

struct error *preload_value(const char *name, char **out)
{
    OWNED_MEMORY char *path = NULL;
    TRY(preload_find(name, &path) ?: check_path(path));
    *out = extended_variable("LD_PRELOAD", path);
    return NULL;
}

struct error *preload_value_first(const char *path, char **out)
{
    TRY(check_path(path));
    const char *former = getenv("LD_PRELOAD");
    *out = former && *former ? string_format("%s:%s", path, former) : string_copy(path);
    return NULL;
}

char *preload_sanitizer_options(void)
{
    return extended_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}

/* The loader that the program names, or NULL. */
static const char *loader_of(const struct image *image)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++)
        if (header.p_type == PT_INTERP)
            return span_string(image->bytes, header.p_offset);
    return NULL;
}

static bool gains_privilege(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 &&
           (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
            ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
            (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0));
}

struct error *preload_check_program(const char *path, char **its_loader)
{
    OWNED(image) struct image *image = NULL;
    if (error_discard(image_open(path, &image)))
        return NULL; /* A script, or a failure that exec will name. */
    const char *loader = loader_of(image);
    bool is_loader = !loader && strncmp(basename(path), "ld-", 3) == 0;
    if (!loader && !is_loader)
        return error_new("%s is statically linked, so it loads no library", path);
    if (image->machine != arch_native_machine())
        return error_new("%s is built for another CPU or word size than Sonde's library", path);
    if (gains_privilege(path))
        return error_new("%s runs with raised privileges, so it ignores LD_PRELOAD", path);
    *its_loader = loader ? string_copy(loader) : NULL;
    return NULL;
}

bool preload_suits_loader(const char *loader)
{
    OWNED(image) struct image *own = NULL;
    const char *own_loader =
        error_discard(image_open("/proc/self/exe", &own)) ? NULL : loader_of(own);
    /* An agent has no loader, and its library is for glibc. */
    return own_loader ? !strstr(loader, "musl") == !strstr(own_loader, "musl")
                      : strstr(loader, "ld-linux") != NULL;
}

struct error *preload_check_command(const char *command)
{
    OWNED_MEMORY char *path = launch_find_program(command), *loader = NULL;
    TRY(path ? preload_check_program(path, &loader) : NULL);
    if (loader && !preload_suits_loader(loader))
        return error_new("%s uses another C library than Sonde's library was built for", path);
    return NULL;
}

const char *preload_suspicion(int status)
{
    if (status == 128 + SIGSYS)
        return "the command's status is that of SIGSYS, and Sonde's library may be the cause: a "
               "seccomp filter that is installed without libc can forbid a sample; run it without "
               "Sonde to tell";
    if (status == 128 + SIGSEGV)
        return "the command's status is that of SIGSEGV, and Sonde's library may be the cause: a "
               "sample can overflow a stack that is nearly full; run it without Sonde to tell";
    return NULL;
}
