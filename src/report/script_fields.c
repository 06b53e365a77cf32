#include "report/script_fields.h"

#include "base/buffer.h"

/* By their bits. */
static const char *const names[] = {"comm",  "pid", "tid", "cpu",    "time", "period", "event",
                                    "trace", "ip",  "sym", "symoff", "dso",  "srcline"};

static struct error *find_field(const char *name, unsigned *field)
{
    SCOPED(buffer) struct buffer known = {0};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        *field = 1U << i;
        if (strcmp(name, names[i]) == 0)
            return NULL;
        buffer_put_format(&known, "%s%s", i ? ", " : "", names[i]);
    }
    return error_usage("'%s' is none of the fields %s", name, buffer_text(&known));
}

static bool has_sign(const char *name)
{
    return *name == '+' || *name == '-';
}

struct error *script_fields_parse(const char *text, unsigned *fields)
{
    *fields = has_sign(text) ? *fields : 0;
    OWNED_MEMORY char *list = string_copy(text);
    for (char *rest = list, *name; (name = strsep(&rest, ","));) {
        if (has_sign(name) != has_sign(text))
            return error_usage("either every field has a + or -, or none");
        unsigned field;
        TRY(find_field(name + has_sign(name), &field));
        *fields = *name == '-' ? *fields & ~field : *fields | field;
    }
    return *fields ? NULL : error_usage("no field is left");
}
