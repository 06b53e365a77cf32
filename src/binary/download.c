#include "binary/download.h"

#include <dlfcn.h>
#include <pthread.h>

bool download_is_wanted(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && *urls;
}

#ifdef SONDE_STATIC

struct image *download_image(const struct build_id *id, enum download_kind kind)
{
    (void)id, (void)kind;
    return NULL;
}

const char *download_obstacle(void)
{
    return download_is_wanted() ? "DEBUGINFOD_URLS is ignored: a static build cannot download"
                                : NULL;
}

#else

/* With libcurl behind it, the library takes longer to load than most commands take to run. */
static struct {
    void *(*begin)(void);
    void (*end)(void *client);
    int (*find[2])(void *client, const uint8_t *id, int size, char **path);
} library;

static void load_library(void)
{
    void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY);
    if (!handle)
        return;
    library.begin = dlsym(handle, "debuginfod_begin");
    library.end = dlsym(handle, "debuginfod_end");
    library.find[DOWNLOAD_EXECUTABLE] = dlsym(handle, "debuginfod_find_executable");
    library.find[DOWNLOAD_DEBUG_FILE] = dlsym(handle, "debuginfod_find_debuginfo");
}

static bool has_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return library.begin;
}

struct image *download_image(const struct build_id *id, enum download_kind kind)
{
    if (!id->size || !download_is_wanted() || !has_library())
        return NULL;
    void *client = memory_checked(library.begin());
    OWNED_MEMORY char *path = NULL;
    OWNED_FD int fd = library.find[kind](client, id->bytes, (int)build_id_true_size(id), &path);
    library.end(client);
    return fd < 0 ? NULL : image_open_build(path, id);
}

const char *download_obstacle(void)
{
    return download_is_wanted() && !has_library()
               ? "DEBUGINFOD_URLS is ignored: libdebuginfod.so.1 is not installed"
               : NULL;
}

#endif
