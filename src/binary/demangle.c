#include "binary/demangle.h"

#include <libiberty/demangle.h>

char *demangle(const char *name)
{
    return name[0] == '_' ? cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI) : NULL;
}
