#include "profile/short_names.h"

#include "base/text.h"

#include <ctype.h>
#include <xxhash.h>

#define ANONYMOUS "(anonymous namespace)::"

enum { LONGEST_FORM = 100, HASH_MASK = 0xffffff };

struct short_name_text {
    uint32_t users[NAME_FORM_COUNT];  /* how many names have this text as that form */
    string_id forms[NAME_FORM_COUNT]; /* if it is a name that was added */
};

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The length of the "operator<<" or the like at @p at, whose brackets open nothing; or 0. */
static size_t operator_length(const char *name, const char *at)
{
    static const char *const brackets[] = {"()", "[]", "<=>",    "<<=",       ">>=", "->*",
                                           "<<", ">>", "<=",     ">=",        "->",  "<",
                                           ">",  "/",  " new[]", " delete[]", " "};
    size_t length = strlen("operator");
    if (*at != 'o' || !text_starts_with(at, "operator") || (at > name && is_in_word(at[-1])))
        return 0;
    for (size_t i = 0; i < ARRAY_COUNT(brackets); i++)
        if (text_starts_with(at + length, brackets[i]))
            return length + strlen(brackets[i]);
    return 0;
}

/* Past the bracket that closes the one at @p at; NULL if none does. */
static const char *skip_group(const char *name, const char *at)
{
    size_t angles = 0, others = 0;
    do {
        size_t length = operator_length(name, at);
        if (!*at || (strchr(")]", *at) && !others))
            return NULL;
        /* Within parentheses, < and > may compare. */
        others += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        if (!others && !text_starts_with(at, "->"))
            angles += (*at == '<') - (*at == '>');
        at += length ?: text_starts_with(at, "->") ? 2 : 1;
    } while (angles || others);
    return at;
}

/* The group from @p at to @p end, without the template arguments within it. */
static void put_group(const char *name, const char *at, const char *end, struct buffer *out)
{
    for (const char *start = at; at < end;) {
        const char *past = text_starts_with(at, ANONYMOUS)                  ? at + strlen(ANONYMOUS)
                           : *at == '<' && at > start && is_in_word(at[-1]) ? skip_group(name, at)
                                                                            : NULL;
        if (past)
            at = past;
        else
            vector_push(out, *at++);
    }
}

/* The length of the " const", " &&" or " [clone .isra.0]" that may follow parameters; or 0. */
static size_t trailer_length(const char *at)
{
    const char *start = at;
    while (*at == ' ') {
        if (text_starts_with(at, " [clone ") && strchr(at, ']'))
            at = strchr(at, ']') + 1;
        else if (text_starts_with(at, " const") && !is_in_word(at[strlen(" const")]))
            at += strlen(" const");
        else if (text_starts_with(at, " volatile"))
            at += strlen(" volatile");
        else if (at[1] == '&')
            at += 1 + strspn(at + 1, "&");
        else
            break;
    }
    return at - start;
}

static bool is_in_scope_mark(const char *name, const char *at)
{
    return at[1] == ':' || (at > name && at[-1] == ':');
}

/* False for what is no name of C++ or Rust. */
static bool put_short(const char *name, bool has_parameters, struct buffer *out)
{
    bool may_have_type = strstr(name, ">("); /* only a template's name has its return type */
    size_t braces = 0;
    for (const char *at = name, *end; *at; at = end) {
        size_t length = operator_length(name, at);
        end = at + (length ?: 1);
        if (length) {
            buffer_put(out, at, length);
            end += text_starts_with(end, " <");
            may_have_type &= at[length - 1] != ' ';
        } else if (text_starts_with(at, ANONYMOUS)) {
            end = at + strlen(ANONYMOUS);
        } else if (*at == '<' || *at == '(' || text_starts_with(at, "[abi:")) {
            if (!(end = skip_group(name, at)))
                return false;
            size_t trailer = *at == '(' ? trailer_length(end) : 0;
            /* Rust's <Type as Trait>::method and module::<impl Type>::method. */
            bool is_scope = *at == '<' && (at == name || text_starts_with(at, "<impl "));
            if (is_scope || (*at == '(' && has_parameters && !end[trailer])) {
                put_group(name, at, end, out);
                buffer_put(out, end, trailer);
            } else if (*at == '<' && out->count > 2 && text_starts_with(at - 2, "::")) {
                out->count -= 2;
            }
            end += trailer;
        } else if (strchr("./;>)", *at) || (*at == ':' && !braces && !is_in_scope_mark(name, at))) {
            return false;
        } else if (*at == ' ' && may_have_type && !braces) {
            out->count = 0;
        } else {
            braces += (*at == '{') - (*at == '}' && braces);
            vector_push(out, *at);
        }
    }
    return out->count;
}

static char *head_in_form(const char *name, enum name_form form)
{
    SCOPED(buffer) struct buffer text = {0};
    if (!strpbrk(name, "<(") || *name == '[' ||
        (form == NAME_DISTINCT && strlen(name) <= LONGEST_FORM) ||
        !put_short(name, form == NAME_WITH_PARAMETERS, &text))
        return string_copy(name);
    if (form == NAME_WITH_PARAMETERS && text.count > LONGEST_FORM)
        return head_in_form(name, NAME_BARE);
    if (form == NAME_DISTINCT)
        buffer_put_format(&text, "#%06x", (unsigned)XXH3_64bits(name, strlen(name)) & HASH_MASK);
    return string_copy(buffer_text(&text));
}

char *name_in_form(const char *name, enum name_form form)
{
    const char *open = strrchr(name, '(');
    if (!open || open == name || open[-1] != ' ' || strchr(open, ')') != name + strlen(name) - 1)
        return head_in_form(name, form);
    OWNED_MEMORY char *head = string_format("%.*s", (int)(open - 1 - name), name);
    OWNED_MEMORY char *text = head_in_form(head, form);
    return string_format("%s %s", text, open);
}

char *name_as_rust_path(const char *name)
{
    OWNED_MEMORY char *bare = *name == '<' ? name_in_form(name, NAME_BARE) : NULL;
    char *rest = bare ? strstr(bare, ">::") : NULL;
    if (!rest)
        return NULL;
    *rest++ = 0;
    char *type = bare + 1, *trait = strstr(type, " as ");
    if (trait)
        *trait = 0;
    type += strspn(type, "&");
    type += text_starts_with(type, "mut ") ? strlen("mut ") : 0;
    bool is_of_a_crate = strstr(type, "::") && !strpbrk(type, " [(");
    return string_format("%s%s", trait && !is_of_a_crate ? trait + strlen(" as ") : type, rest);
}

void short_names_add(struct short_names *names, const char *name)
{
    string_id id = strings_intern(&names->texts, name);
    if (vector_at(&names->by_text, id)->forms[0])
        return;
    for (enum name_form form = 0; form < NAME_FORM_COUNT; form++) {
        OWNED_MEMORY char *text = name_in_form(name, form);
        string_id text_id = strings_intern(&names->texts, text);
        vector_at(&names->by_text, text_id)->users[form]++;
        names->by_text.items[id].forms[form] = text_id;
    }
}

const char *short_names_get(struct short_names *names, const char *name)
{
    const struct short_name_text *own =
        vector_at(&names->by_text, strings_intern(&names->texts, name));
    enum name_form form = 0;
    while (form < NAME_DISTINCT && names->by_text.items[own->forms[form]].users[form] > 1)
        form++;
    return own->forms[form] ? strings_get(&names->texts, own->forms[form]) : name;
}

void short_names_deinit(struct short_names *names)
{
    strings_deinit(&names->texts);
    vector_free(&names->by_text);
}
