#include "fleet/labels.h"

#include "base/text.h"
#include "fleet/server.h"

#define LABELS_PROPERTY "labels"
#define HOST_LABEL "host="

struct error *label_check(const char *text)
{
    static const char *const reserved[] = {"since=", "until=", "step="};
    size_t key_length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
    if (!key_length || text[key_length] != '=')
        return error_usage("'%s' is not KEY=VALUE, with a key of letters, digits, _ and .", text);
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++)
        if (text_starts_with(text, reserved[i]))
            return error_usage("the key of '%s' has a meaning of its own in a query", text);
    return NULL;
}

void labels_store(struct profile *profile, const label_list *labels)
{
    SCOPED(buffer) struct buffer text = {0};
    vector_each (label, labels) {
        const char *value = strchr(*label, '=') + 1;
        buffer_put_format(&text, "%s%.*s", text.count ? "&" : "", (int)(value - *label), *label);
        url_put_encoded(&text, value);
    }
    if (text.count)
        profile_set_property(profile, LABELS_PROPERTY, buffer_text(&text));
}

static bool has_key_of(const label_list *labels, const char *other)
{
    vector_each (label, labels)
        if (strncmp(*label, other, strcspn(other, "=") + 1) == 0)
            return true;
    return false;
}

static void add(struct label_set *set, const char *text)
{
    size_t known = strings_count(&set->texts);
    string_id id = strings_intern(&set->texts, text);
    const char *label = strings_get(&set->texts, id);
    if (text_starts_with(label, HOST_LABEL))
        set->host = label + strlen(HOST_LABEL);
    else if (id >= known)
        vector_push(&set->labels, label);
}

static int compare_labels(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

struct error *label_set_init(struct label_set *set, const struct profile *profile,
                             const label_list *given)
{
    size_t stored_count = 0;
    vector_each (property, &profile->properties)
        stored_count += strcmp(profile_text(profile, property->key), LABELS_PROPERTY) == 0;
    if (stored_count > 1)
        return error_new("it joins recordings with different labels: push them one by one");

    OWNED_MEMORY char *host =
        string_format(HOST_LABEL "%s", profile_property(profile, "host") ?: "");
    add(set, host);
    OWNED_MEMORY char *stored = string_copy(profile_property(profile, LABELS_PROPERTY) ?: "");
    for (char *rest = *stored ? stored : NULL, *label; (label = strsep(&rest, "&"));) {
        url_decode(label);
        TRY(label_check(label));
        if (!has_key_of(given, label))
            add(set, label);
    }
    vector_each (label, given)
        add(set, *label);
    vector_sort(&set->labels, compare_labels);
    return NULL;
}

const char *label_set_service(const struct label_set *set)
{
    const char *service = "sonde";
    vector_each (label, &set->labels)
        if (text_starts_with(*label, SERVICE_LABEL))
            service = *label + strlen(SERVICE_LABEL);
    return service;
}

void label_set_deinit(struct label_set *set)
{
    vector_free(&set->labels);
    strings_deinit(&set->texts);
}
