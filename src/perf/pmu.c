#include "perf/pmu.h"

#include "base/file.h"
#include "base/text.h"
#include "perf/event_names.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

/* Attributes of an alias, such as energy.scale, have a dot in their names. */
static int is_plain_name(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !text_ends_with(entry->d_name, ".scale") &&
           !text_ends_with(entry->d_name, ".unit") && !text_ends_with(entry->d_name, ".per-pkg") &&
           !text_ends_with(entry->d_name, ".snapshot");
}

static void each_name(const char *directory, void (*each)(void *context, const char *name),
                      void *context)
{
    OWNED_MEMORY struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_plain_name, alphasort);
    for (int i = 0; i < count; i++) {
        each(context, entries[i]->d_name);
        free(entries[i]);
    }
}

/* NULL if there is no such file. The list is empty while all of a PMU's CPUs are offline. */
static struct cpus *read_cpus(const char *path, const char *file)
{
    OWNED_MEMORY char *text = file_read_text("%s/%s", path, file);
    if (!text)
        return NULL;
    struct cpus *cpus = NEW(struct cpus);
    error_discard(cpus_parse(text, cpus));
    return cpus;
}

struct scan {
    struct pmus *pmus;
    const char *directory;
};

static void add_pmu(void *context, const char *name)
{
    struct scan *scan = context;
    OWNED_MEMORY char *type_text = file_read_text("%s/%s/type", scan->directory, name);
    uint64_t type;
    if (!type_text || !text_to_uint(type_text, &type) || type > UINT32_MAX)
        return;
    struct pmu pmu = {.name = string_copy(name),
                      .path = string_format("%s/%s", scan->directory, name),
                      .type = type};
    pmu.cpus = read_cpus(pmu.path, "cpus");
    pmu.is_core = pmu.cpus || strcmp(name, "cpu") == 0;
    if (!pmu.is_core) {
        pmu.cpus = read_cpus(pmu.path, "cpumask");
        pmu.is_whole_cpus = pmu.cpus != NULL;
    }
    vector_push(scan->pmus, pmu);
}

void pmus_init(struct pmus *pmus, const char *directory)
{
    *pmus = (struct pmus){0};
    each_name(directory, add_pmu, &(struct scan){.pmus = pmus, .directory = directory});
    size_t cores = 0;
    vector_each (pmu, pmus)
        cores += pmu->is_core;
    pmus->is_hybrid = cores > 1;
    vector_each (pmu, pmus) {
        if (pmu->is_core && !pmus->is_hybrid)
            free(MOVE(pmu->cpus));
    }
}

void pmus_deinit(struct pmus *pmus)
{
    vector_each (pmu, pmus) {
        free(pmu->name);
        free(pmu->path);
        free(pmu->cpus);
    }
    vector_free(pmus);
}

bool pmu_is_called(const struct pmu *pmu, const char *name)
{
    if (pmu->is_core && strcmp(name, "cpu") == 0)
        return true;
    if (!*name || !text_starts_with(pmu->name, name))
        return false;
    const char *rest = pmu->name + strlen(name);
    uint64_t number;
    return !*rest || (*rest == '_' && text_to_uint(rest + 1, &number));
}

static char *read_entry(const struct pmu *pmu, const char *directory, const char *name)
{
    if (!pmu || strchr(name, '/'))
        return NULL;
    return file_read_text("%s/%s/%s", pmu->path, directory, name);
}

bool pmu_has_alias(const struct pmu *pmu, const char *name)
{
    OWNED_MEMORY char *terms = read_entry(pmu, "events", name);
    return terms != NULL;
}

struct alias_visit {
    const struct pmu *pmu;
    void (*each)(void *context, const struct pmu *pmu, const char *alias);
    void *context;
};

static void visit_alias(void *context, const char *name)
{
    struct alias_visit *visit = context;
    visit->each(visit->context, visit->pmu, name);
}

void pmu_each_alias(const struct pmu *pmu,
                    void (*each)(void *context, const struct pmu *pmu, const char *alias),
                    void *context)
{
    OWNED_MEMORY char *directory = string_format("%s/events", pmu->path);
    each_name(directory, visit_alias,
              &(struct alias_visit){.pmu = pmu, .each = each, .context = context});
}

void pmu_bind(const struct pmu *pmu, struct event_spec *event)
{
    struct perf_event_attr *attr = &event->attr;
    if (attr->type == PERF_TYPE_RAW)
        attr->type = pmu->type;
    if (!pmu->cpus)
        return;
    if (event_is_generic_hardware(attr))
        attr->config = (uint32_t)attr->config | (uint64_t)pmu->type << EVENT_PMU_TYPE_SHIFT;
    free(event->cpus);
    event->cpus = memory_copy(pmu->cpus, sizeof *pmu->cpus);
    event->is_whole_cpus = pmu->is_whole_cpus;
}

static __u64 *config_field(struct perf_event_attr *attr, const char *name)
{
    return strcmp(name, "config") == 0    ? &attr->config
           : strcmp(name, "config1") == 0 ? &attr->config1
           : strcmp(name, "config2") == 0 ? &attr->config2
                                          : NULL;
}

/* A format such as "config:0-7,32-35" takes the value's bits from the lowest up. */
static struct error *deposit(const char *term, char *format, uint64_t value,
                             struct perf_event_attr *attr)
{
    const char *field_name = strsep(&format, ":");
    __u64 *field = config_field(attr, field_name);
    struct cpus bits;
    if (!field || !format || error_discard(cpus_parse(format, &bits)) || cpus_next(&bits, 63) >= 0)
        return error_new("the term '%s' belongs in %s, which Sonde cannot set", term, field_name);
    size_t width = cpus_count(&bits);
    if (width < 64 && value >> width)
        return error_usage("the term '%s' is at most %#" PRIx64, term, (UINT64_C(1) << width) - 1);
    for (int bit = -1; (bit = cpus_next(&bits, bit)) >= 0; value >>= 1)
        *field = (*field & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    return NULL;
}

static void append_name(void *context, const char *name)
{
    buffer_put_format(context, "%s, ", name);
}

static struct error *unknown_term(const struct pmu *pmu, const char *name)
{
    SCOPED(buffer) struct buffer known = {0};
    if (pmu) {
        OWNED_MEMORY char *directory = string_format("%s/format", pmu->path);
        each_name(directory, append_name, &known);
    }
    return error_usage("'%s' is none of %sconfig, config1, config2, name, period and freq%s", name,
                       buffer_text(&known), pmu ? ", nor an event in 'sonde list'" : "");
}

/* @p text is NULL for a flag, which stands for 1. */
static struct error *apply_value(const struct pmu *pmu, const char *name, const char *text,
                                 struct event_spec *event)
{
    OWNED_MEMORY char *format = read_entry(pmu, "format", name);
    __u64 *field = config_field(&event->attr, name);
    bool is_frequency = strcmp(name, "freq") == 0;
    if (!format && !field && !is_frequency && strcmp(name, "period") != 0)
        return unknown_term(pmu, name);
    uint64_t value = 1;
    if (text ? !text_to_uint(text, &value) : !format)
        return error_usage("the term '%s' needs a number", name);
    if (format)
        return deposit(name, format, value, &event->attr);
    if (field) {
        *field = value;
        return NULL;
    }
    if (!value)
        return error_usage("the term '%s' cannot be 0", name);
    event->attr.freq = is_frequency;
    event->attr.sample_period = value;
    return NULL;
}

static bool sets_term(const char *terms, const char *name)
{
    OWNED_MEMORY char *all = string_format(",%s", terms), *wanted = string_format(",%s=", name);
    return strstr(all, wanted) != NULL;
}

/* An alias leaves a term to the user with "term=?". */
static struct error *apply_alias(const struct pmu *pmu, const char *alias, const char *user_terms,
                                 struct event_spec *event)
{
    OWNED_MEMORY char *terms = read_entry(pmu, "events", alias);
    for (char *rest = terms, *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        if (sets_term(user_terms, name))
            continue;
        if (value && strcmp(value, "?") == 0)
            return error_usage("%s needs a value for the term '%s'", alias, name);
        TRY(apply_value(pmu, name, value, event));
    }
    OWNED_MEMORY char *scale = file_read_text("%s/events/%s.scale", pmu->path, alias);
    OWNED_MEMORY char *unit = file_read_text("%s/events/%s.unit", pmu->path, alias);
    if (scale && !text_to_double(scale, &event->scale))
        return error_new("the scale of %s is not a number", alias);
    snprintf(event->unit, sizeof event->unit, "%s", unit ? unit : "");
    return NULL;
}

static bool apply_generic_name(const struct pmu *pmu, const char *name, struct event_spec *event)
{
    struct perf_event_attr attr;
    if (!pmu || !event_name_find(name, &attr) || (!pmu->is_core && attr.type != PERF_TYPE_RAW))
        return false;
    event->attr.type = attr.type == PERF_TYPE_RAW ? pmu->type : attr.type;
    event->attr.config = attr.config;
    return true;
}

struct error *pmu_apply_terms(const struct pmu *pmu, const char *terms, struct event_spec *event)
{
    OWNED_MEMORY char *copy = string_copy(terms);
    for (char *rest = *copy ? copy : NULL, *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        if (value && *value && strcmp(name, "name") == 0) {
            free(event->name);
            event->name = string_copy(value);
        } else if (!value && pmu_has_alias(pmu, name)) {
            TRY(apply_alias(pmu, name, terms, event));
        } else if (value || !apply_generic_name(pmu, name, event)) {
            TRY(apply_value(pmu, name, value, event));
        }
    }
    return NULL;
}
