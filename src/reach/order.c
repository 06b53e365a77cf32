#include "reach/order.h"

#include <ctype.h>

struct ranked {
    uint64_t keys[3];
    const struct reach_function *function;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    for (size_t i = 0; i < ARRAY_COUNT(a->keys); i++)
        if (a->keys[i] != b->keys[i])
            return COMPARE(a->keys[i], b->keys[i]);
    return 0;
}

function_order order_functions(const struct functions *functions, const uint32_t *ranks)
{
    OWNED_VECTOR VECTOR(struct ranked) reached = {0};
    vector_each (function, &functions->sorted) {
        uint64_t first_call = map_key(ranks[function->called_run], function->position);
        if (function_is_reached(function))
            vector_push(&reached,
                        (struct ranked){.keys = {~function->callers, first_call, function->address},
                                        .function = function});
    }
    vector_sort(&reached, compare_ranked);
    function_order order = {0};
    vector_each (item, &reached)
        vector_push(&order, item->function);
    return order;
}

/* A symbol's version is no part of the name by which a linker knows it. */
static size_t unversioned_length(const char *name)
{
    return strcspn(name, "@");
}

/* The length of the suffix at the end of @p length characters that a compiler added, or 0. */
static size_t clone_suffix_length(const char *name, size_t length)
{
    static const char *const words[] = {"part", "isra",     "constprop",  "clone",  "cold",
                                        "llvm", "lto_priv", "localalias", "__uniq", "specialized"};
    const char *dot = memrchr(name, '.', length);
    if (!dot || dot == name)
        return 0;
    size_t word_length = name + length - dot - 1;
    bool is_known = strspn(dot + 1, "0123456789") >= word_length;
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        is_known |= strlen(words[i]) == word_length && !memcmp(dot + 1, words[i], word_length);
    return is_known ? word_length + 1 : 0;
}

/* Where `.cold` starts in the name of a function's rarely run part, or NULL. */
static const char *cold_suffix(const char *name)
{
    for (size_t end = unversioned_length(name), cut; (cut = clone_suffix_length(name, end));) {
        end -= cut;
        if (strncmp(name + end, ".cold", cut) == 0 && cut == strlen(".cold"))
            return name + end;
    }
    return NULL;
}

/* Clones are numbered afresh in each build, so builds are matched by what clones share. */
static string_id intern_family(struct strings *families, const char *name)
{
    size_t length = unversioned_length(name);
    for (size_t cut; (cut = clone_suffix_length(name, length));)
        length -= cut;
    OWNED_MEMORY char *family =
        string_format("%.*s%s", (int)length, name, cold_suffix(name) ? ".cold" : "");
    return strings_intern(families, family);
}

struct order_writer {
    enum order_format format;
    struct buffer *out;
    struct strings written;
};

static void put_line(struct order_writer *writer, const char *prefix, const char *name,
                     size_t length)
{
    OWNED_MEMORY char *line = string_format("%s%.*s\n", prefix, (int)length, name);
    size_t count = strings_count(&writer->written);
    if (strings_intern(&writer->written, line) == count)
        buffer_put_text(writer->out, line);
}

/* Both linkers take # for a comment, and gold takes a name with *, ? or [ for a pattern. */
static bool is_writable(const char *name, enum order_format format)
{
    for (const char *at = name; *at; at++)
        if (iscntrl((unsigned char)*at) || (format == ORDER_FOR_GOLD && strchr("*?[", *at)))
            return false;
    return name[0] != '#' && unversioned_length(name);
}

static bool put_name(struct order_writer *writer, const char *name)
{
    /* A linked binary no longer says which of these -ffunction-sections chose. */
    static const char *const prefixes[] = {".text.", ".text.startup.", ".text.hot.",
                                           ".text.unlikely.", ".text.exit."};
    if (!is_writable(name, writer->format))
        return false;
    const char *cold = cold_suffix(name);
    if (writer->format == ORDER_FOR_LLD) {
        put_line(writer, "", name, unversioned_length(name));
    } else if (cold) {
        put_line(writer, ".text.unlikely.", name, cold - name);
        put_line(writer, ".text.split.", name, cold - name);
    } else {
        for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
            put_line(writer, prefixes[i], name, unversioned_length(name));
    }
    return true;
}

/* The names of another build, chained by family. */
struct relatives {
    struct strings families;
    VECTOR(uint32_t) first; /* by family: a name's index plus one, or 0 */
    uint32_t *next;
    const char *const *names;
};

static void relatives_init(struct relatives *relatives, const struct functions *functions)
{
    relatives->names = functions->names.items;
    relatives->next = memory_new(functions->names.count + 1, sizeof(uint32_t));
    for (size_t i = functions->names.count; i > 0; i--) {
        uint32_t *first = vector_at(&relatives->first,
                                    intern_family(&relatives->families, relatives->names[i - 1]));
        relatives->next[i] = *first;
        *first = i;
    }
}

static void relatives_deinit(struct relatives *relatives)
{
    strings_deinit(&relatives->families);
    vector_free(&relatives->first);
    free(relatives->next);
}

static bool put_relatives(struct order_writer *writer, struct relatives *relatives,
                          const char *name)
{
    uint32_t *first = vector_at(&relatives->first, intern_family(&relatives->families, name));
    bool found = *first != 0;
    /* The chain is cut to its last link as it is written, so that no family is walked twice. */
    for (uint32_t at = *first; at; at = relatives->next[at]) {
        put_name(writer, relatives->names[at - 1]);
        *first = at;
    }
    return found;
}

size_t order_write(const struct functions *functions, const function_order *order,
                   const struct functions *other_build, enum order_format format,
                   struct buffer *out)
{
    SCOPED(relatives) struct relatives relatives = {0};
    if (other_build)
        relatives_init(&relatives, other_build);
    struct order_writer writer = {.format = format, .out = out};
    size_t count = 0;
    vector_each (function, order) {
        bool is_written = false;
        for (size_t i = (*function)->name_count; i > 0; i--) {
            const char *name = functions->names.items[(*function)->first_name + i - 1];
            is_written |=
                other_build ? put_relatives(&writer, &relatives, name) : put_name(&writer, name);
        }
        count += is_written;
    }
    strings_deinit(&writer.written);
    return count;
}
