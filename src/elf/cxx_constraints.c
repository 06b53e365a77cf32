/*
 * A constraint cannot be cut out of the name, since later parts refer to earlier ones by number.
 * So each is spelt as a template argument, which is numbered alike, behind a marker. Both are then
 * taken out of the tree that libiberty has parsed.
 */
#include "elf/cxx_constraints.h"

#include "base/buffer.h"
#include "base/text.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define MARKER_NAME "`"
#define MARKER "L_Z1" MARKER_NAME "E"

/* The first is libiberty's own limit. */
enum { MAX_LENGTH = 1024, MAX_FILLERS = 128, MAX_TRIALS = 256, MAX_VISITS = 100 * 1000 };
enum { OPTIONS = DMGL_PARAMS | DMGL_ANSI };

/* Enough to step over identifiers, in which any letters can occur. A slip fails the parse. */
static size_t token_length(const char *at)
{
    if (isdigit((unsigned char)*at)) {
        size_t digits = strspn(at, DIGITS);
        return digits + strnlen(at + digits, MIN(strtoul(at, NULL, 10), MAX_LENGTH));
    }
    size_t number = strspn(at + 1, *at == 'S' ? DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" : DIGITS);
    if (strchr("STA", *at) && at[1 + number] == '_')
        return 2 + number;
    if (*at == 'L' && islower((unsigned char)at[1]))
        return 2 + strspn(at + 2, DIGITS "abcdefn");
    return strchr("CD", *at) && number ? 2 : 1;
}

/* A parameter of an outer template, TL0__ or TL0_1_. Only constraints have them. */
static size_t outer_parameter_length(const char *at)
{
    if (!text_starts_with(at, "TL"))
        return 0;
    size_t length = 2;
    for (int part = 0; part < 2; part++) {
        length += strspn(at + length, DIGITS);
        if (at[length++] != '_')
            return 0;
    }
    return length;
}

static bool parses(const char *mangled)
{
    void *memory = NULL;
    bool is_valid = cplus_demangle_v3_components(mangled, OPTIONS, &memory);
    free(memory);
    return is_valid;
}

struct rewriter {
    const char *start, *at;
    struct buffer text;
    size_t trials;
    bool has_failed;
};

/* Whether @p argument, with @p ending, is a template argument. The filler is to refer back to. */
static bool is_argument(struct rewriter *rewriter, const char *argument, const char *ending)
{
    SCOPED(buffer) struct buffer probe = {0};
    buffer_put_text(&probe, "_Z1fI");
    for (ptrdiff_t i = 0; i < MIN((rewriter->at - rewriter->start) / 2, MAX_FILLERS); i++)
        buffer_put_text(&probe, "1a");
    buffer_put_format(&probe, "%s%sEvv", argument, ending);
    rewriter->has_failed |= ++rewriter->trials > MAX_TRIALS;
    return !rewriter->has_failed && parses(buffer_text(&probe));
}

static void copy_token(struct rewriter *rewriter, struct buffer *out);

/* Append the identifiers that come next, as "a::b". */
static void take_identifiers(struct rewriter *rewriter, struct buffer *out, size_t max_count)
{
    for (; max_count && isdigit((unsigned char)*rewriter->at); max_count--) {
        size_t digits = strspn(rewriter->at, DIGITS), length = token_length(rewriter->at);
        buffer_put_format(out, "%s%.*s", out->count ? "::" : "", (int)(length - digits),
                          rewriter->at + digits);
        rewriter->at += length;
    }
}

/*
 * libiberty's parser of trees does not set which of two grammars it takes for a::b in an
 * expression. So that becomes one identifier, and a<T>::b becomes a<T>.b.
 */
static void take_qualified_name(struct rewriter *rewriter, struct buffer *out)
{
    SCOPED(buffer) struct buffer name = {0}, member = {0};
    rewriter->at += strlen("sr");
    take_identifiers(rewriter, &name, SIZE_MAX);
    if (name.count && *rewriter->at == 'E') {
        rewriter->at++;
        take_identifiers(rewriter, &name, 1);
        buffer_put_format(out, "%zu%s", name.count, buffer_text(&name));
        return;
    }
    rewriter->has_failed |= !name.count || *rewriter->at != 'I';
    buffer_put_format(&member, "Xdt%zu%s", name.count, buffer_text(&name));
    while (*rewriter->at && !rewriter->has_failed) {
        copy_token(rewriter, &member);
        if (rewriter->at[-1] == 'E' && *rewriter->at == 'E' &&
            is_argument(rewriter, buffer_text(&member), "1aE")) {
            rewriter->at++;
            buffer_put_text(out, buffer_text(&member) + strlen("X"));
            return;
        }
    }
    rewriter->has_failed = true;
}

static void copy_token(struct rewriter *rewriter, struct buffer *out)
{
    if (text_starts_with(rewriter->at, "sr") && !strchr("NTSD", rewriter->at[2])) {
        take_qualified_name(rewriter, out);
        return;
    }
    size_t outer = outer_parameter_length(rewriter->at),
           length = outer ?: token_length(rewriter->at);
    buffer_put(out, outer ? "T_" : rewriter->at, outer ? 2 : length);
    rewriter->at += length;
}

/* Take a concept's name, or with @p is_clause an expression. Only the parser knows where it ends.
 */
static bool take_constraint(struct rewriter *rewriter, bool is_clause)
{
    SCOPED(buffer) struct buffer argument = {0};
    buffer_put_text(&argument, is_clause ? "X" : "L_Z");
    while (*rewriter->at && !rewriter->has_failed) {
        copy_token(rewriter, &argument);
        if (is_clause ? *rewriter->at != 'E' && *rewriter->at : *rewriter->at == 'I')
            continue;
        if (!is_argument(rewriter, buffer_text(&argument), "E"))
            continue;
        buffer_put_format(&rewriter->text, MARKER "%sE", buffer_text(&argument));
        return true;
    }
    return false;
}

/* False if a constraint is beyond the parser. */
static bool rewrite(struct rewriter *rewriter)
{
    while (*rewriter->at && !rewriter->has_failed) {
        const char *at = rewriter->at;
        if (*at == 'Q') {
            /* Nothing refers to the function's own clause, which comes last. */
            if (parses(buffer_text(&rewriter->text))) {
                buffer_put_text(&rewriter->text, strchrnul(at, '.'));
                return true;
            }
            rewriter->at++;
            if (!take_constraint(rewriter, true))
                return false;
        } else if (*at == 'T' && at[1] && strchr("knyp", at[1])) {
            rewriter->at += 2;
            buffer_put_text(&rewriter->text, at[1] == 'n' ? MARKER : "");
            if (at[1] == 'k' && !take_constraint(rewriter, false))
                return false;
        } else {
            /* Outside a constraint, the parameter would be shown as another. */
            rewriter->has_failed |= outer_parameter_length(at);
            copy_token(rewriter, &rewriter->text);
        }
    }
    return !rewriter->has_failed;
}

static bool is_marker(const struct demangle_component *component)
{
    return component && component->type == DEMANGLE_COMPONENT_NAME &&
           component->u.s_name.len == 1 && *component->u.s_name.s == *MARKER_NAME;
}

static bool has_children(enum demangle_component_type type)
{
    switch (type) {
    case DEMANGLE_COMPONENT_QUAL_NAME:
    case DEMANGLE_COMPONENT_LOCAL_NAME:
    case DEMANGLE_COMPONENT_TYPED_NAME:
    case DEMANGLE_COMPONENT_TAGGED_NAME:
    case DEMANGLE_COMPONENT_TEMPLATE:
    case DEMANGLE_COMPONENT_TEMPLATE_ARGLIST:
    case DEMANGLE_COMPONENT_FUNCTION_TYPE:
    case DEMANGLE_COMPONENT_ARGLIST:
    case DEMANGLE_COMPONENT_CONST:
    case DEMANGLE_COMPONENT_CONST_THIS:
    case DEMANGLE_COMPONENT_REFERENCE_THIS:
    case DEMANGLE_COMPONENT_RVALUE_REFERENCE_THIS:
    case DEMANGLE_COMPONENT_POINTER:
    case DEMANGLE_COMPONENT_REFERENCE:
    case DEMANGLE_COMPONENT_RVALUE_REFERENCE:
    case DEMANGLE_COMPONENT_PACK_EXPANSION:
        return true;
    default:
        return false;
    }
}

static void unlink_constraints(struct demangle_component *root)
{
    OWNED_VECTOR VECTOR(struct demangle_component *) pending = {0};
    vector_push(&pending, root);
    for (size_t visits = 0; pending.count && visits < MAX_VISITS; visits++) {
        struct demangle_component *component = pending.items[--pending.count];
        if (!component || !has_children(component->type))
            continue;
        struct demangle_component **links[] = {&component->u.s_binary.left,
                                               &component->u.s_binary.right};
        for (size_t i = 0; i < ARRAY_COUNT(links); i++) {
            struct demangle_component *list = *links[i];
            while (list && list->type == DEMANGLE_COMPONENT_TEMPLATE_ARGLIST &&
                   is_marker(list->u.s_binary.left) && list->u.s_binary.right)
                list = list->u.s_binary.right->u.s_binary.right;
            vector_push(&pending, *links[i] = list);
        }
    }
}

bool cxx_tree_init(struct cxx_tree *tree, const char *mangled)
{
    *tree = (struct cxx_tree){0};
    if (!text_starts_with(mangled, "_Z") || strlen(mangled) > MAX_LENGTH)
        return false;
    struct rewriter rewriter = {.start = mangled, .at = mangled};
    bool is_rewritten = rewrite(&rewriter);
    tree->text = buffer_text(&rewriter.text);
    if (is_rewritten && strcmp(tree->text, mangled) != 0)
        tree->root = cplus_demangle_v3_components(tree->text, OPTIONS, &tree->memory);
    unlink_constraints(tree->root);
    return tree->root;
}

bool cxx_tree_left_constraint(const char *printed)
{
    return strstr(printed, MARKER_NAME);
}

void cxx_tree_deinit(struct cxx_tree *tree)
{
    free(tree->memory);
    free(tree->text);
}
