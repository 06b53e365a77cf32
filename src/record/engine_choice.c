#include "record/engine.h"

struct error *engine_open(const struct engine_context *context, struct engine **out)
{
    return perf_engine_open(context, out);
}
