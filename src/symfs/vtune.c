/* A VTune result lists its binaries in an SQLite database. */
#include "symfs/wanted_files.h"

#ifdef SONDE_STATIC

struct error *wanted_files_add_vtune(struct wanted_files *wanted_files,
                                     const char *result_directory)
{
    (void)wanted_files, (void)result_directory;
    return error_new("this static build has no SQLite, which --vtune needs");
}

#else

#include <dlfcn.h>
#include <sqlite3.h>
#include <sys/stat.h>

#define LIBRARY "libsqlite3.so.0"
#define QUERY                                                                                      \
    "SELECT bin_path, bin_located_path FROM dd_module_file "                                       \
    "WHERE bin_path IS NOT NULL AND bin_located_path <> ''"

/* Loaded only here, since linking it would slow the start of every command. */
#define SQLITE(library, name) ((__typeof__(sqlite3_##name) *)dlsym(library, "sqlite3_" #name))

static int take_row(void *context, int count, char **values, char **names)
{
    (void)count, (void)names;
    struct wanted_files *wanted_files = context;
    struct wanted_file *wanted_file =
        wanted_files_add(wanted_files, values[0], &(struct binary_identity){0});
    if (wanted_file) {
        wanted_file->has_samples = true;
        wanted_file->copy =
            strings_get(&wanted_files->texts, strings_intern(&wanted_files->texts, values[1]));
    }
    return 0;
}

struct error *wanted_files_add_vtune(struct wanted_files *wanted_files,
                                     const char *result_directory)
{
    OWNED_MEMORY char *given = string_format("%s/sqlite-db/dicer.db", result_directory);
    /* Absolute, so that SQLite cannot take it for a URI. */
    OWNED_MEMORY char *path = realpath(given, NULL);
    struct stat status;
    if (!path || stat(path, &status) < 0)
        return error_errno("%s is not a finalized VTune result: %s", result_directory, given);
    if (!S_ISREG(status.st_mode))
        return error_new("%s is not a regular file", given);
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        return error_new("--vtune needs SQLite: %s", dlerror());
    sqlite3 *database = NULL;
    int code = SQLITE(library, open_v2)(path, &database, SQLITE_OPEN_READONLY, NULL);
    /* A view in place of the table could run for ever. */
    if (code == SQLITE_OK)
        code = SQLITE(library, db_config)(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, (int *)NULL);
    if (code == SQLITE_OK)
        code = SQLITE(library, exec)(database, QUERY, take_row, wanted_files, NULL);
    struct error *error = code == SQLITE_OK ? NULL
                                            : error_new("cannot read %s: %s", given,
                                                        SQLITE(library, errmsg)(database));
    SQLITE(library, close)(database);
    return error;
}

#endif
