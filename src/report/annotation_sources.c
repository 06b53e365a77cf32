#include "report/annotation_sources.h"

#include "base/clock.h"

#include <sys/stat.h>
#include <sys/utsname.h>

static void bound_by_file(uint64_t *wall_ns, const struct image *image)
{
    struct stat status;
    if (image && image->path && stat(image->path, &status) == 0)
        *wall_ns = MIN(*wall_ns, timespec_ns(status.st_mtim));
}

/* A binary that was copied or installed is younger than its build, and may be than the recording.
 */
uint64_t annotation_built_wall_ns(const struct profile *profile, struct binary *binary)
{
    struct utsname system;
    const char *host = profile_property(profile, "host");
    uint64_t wall_ns = UINT64_MAX, start_ns = profile_number(profile, "start_ns", 0);
    /* A device's clock may never have been set. A recorded command may build what it runs. */
    if (host && uname(&system) == 0 && strcmp(host, system.nodename) == 0 &&
        profile_property(profile, "start_wall_ns") && profile_property(profile, "end_ns"))
        wall_ns = profile_number(profile, "start_wall_ns", 0) +
                  (profile_number(profile, "end_ns", 0) - start_ns);
    /* Nothing then proves a file to be the script that ran elsewhere. */
    if (!binary)
        return wall_ns == UINT64_MAX ? 1 : wall_ns;
    bound_by_file(&wall_ns, binary->image);
    bound_by_file(&wall_ns, binary->debug_image);
    return wall_ns;
}

void annotation_find_sources(const struct annotation *annotation, const struct profile *profile,
                             struct sources *sources)
{
    sources->built_wall_ns = annotation_built_wall_ns(profile, annotation->binary);
    vector_each (instruction, &annotation->instructions)
        sources_add(sources, profile_text(profile, instruction->location.file), annotation->dwarf,
                    instruction->address);
    vector_each (line, &annotation->lines)
        sources_add(sources, profile_text(profile, line->file), NULL, 0);
}
