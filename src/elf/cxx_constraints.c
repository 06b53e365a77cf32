/*
 * A constraint cannot be cut out of the name, since later parts refer to earlier ones by number.
 * So each is spelt as a template argument, which is numbered alike, behind a marker. Both are then
 * taken out of the tree that libiberty has parsed.
 */
#include "elf/cxx_constraints.h"

#include "base/buffer.h"
#include "base/text.h"
#include "elf/cxx_tokens.h"

#include <ctype.h>

#define MARKER_NAME "`"
#define MARKER "L_Z1" MARKER_NAME "E"

enum { MAX_FILLERS = 128, MAX_TRIALS = 512, MAX_VISITS = 100 * 1000 };
enum { MAX_FRIEND_TRIALS = 4 };
enum { OPTIONS = DMGL_PARAMS | DMGL_ANSI };

static bool parses(const char *mangled)
{
    void *memory = NULL;
    bool is_valid = cplus_demangle_v3_components(mangled, OPTIONS, &memory);
    free(memory);
    return is_valid;
}

struct rewriter {
    const char *start, *at;
    const char *friend_mark; /* an F to leave out, or NULL */
    struct buffer text;
    size_t trials;
    bool is_in_constraint, has_failed;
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
        size_t digits = strspn(rewriter->at, CXX_DIGITS), length = cxx_token_length(rewriter->at);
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

/* Copy tokens to @p argument until one of @p followers, or the end, is next and it is whole. */
static void take_argument(struct rewriter *rewriter, struct buffer *argument, const char *ending,
                          const char *followers)
{
    while (*rewriter->at && !rewriter->has_failed) {
        copy_token(rewriter, argument);
        if ((followers ? strchr(followers, *rewriter->at) != NULL : *rewriter->at != 'I') &&
            is_argument(rewriter, buffer_text(argument), ending))
            return;
    }
    rewriter->has_failed = true;
}

static void put_argument(struct rewriter *rewriter, struct buffer *out, const char *opening,
                         const char *ending, const char *followers)
{
    SCOPED(buffer) struct buffer argument = {0};
    buffer_put_text(&argument, opening);
    take_argument(rewriter, &argument, ending, followers);
    buffer_put_format(out, "%s%s", buffer_text(&argument), ending);
}

/* "requires (T a) { ... }" becomes sizeof... of its parts, which adds nothing to refer back to. */
static void take_requirements(struct rewriter *rewriter, struct buffer *out)
{
    static const char next[] = "XTQNRE";
    bool has_parameters = rewriter->at[1] == 'Q';
    rewriter->at += strlen("rq");
    buffer_put_text(out, "sP");
    if (has_parameters)
        put_argument(rewriter, out, "J", "E", "_");
    while (*rewriter->at && !rewriter->has_failed) {
        char kind = *rewriter->at++;
        if (kind == 'E')
            break;
        if (kind == 'X' || kind == 'Q')
            put_argument(rewriter, out, "X", "E", next);
        else if (kind == 'T')
            put_argument(rewriter, out, "", "", next);
        else if (kind == 'R')
            put_argument(rewriter, out, "L_Z", "E", next);
        else
            rewriter->has_failed |= kind != 'N' && kind != '_';
    }
    buffer_put_text(out, "E");
}

/* A trait such as __decay(T), "u7__decayIT_E", becomes a vendor's qualifier, numbered alike. */
static bool take_type_trait(struct rewriter *rewriter, struct buffer *out)
{
    const char *name = rewriter->at + 1;
    if (*rewriter->at != 'u' || !isdigit((unsigned char)*name) ||
        !text_starts_with(name + strspn(name, CXX_DIGITS), "__") ||
        name[cxx_token_length(name)] != 'I')
        return false;
    buffer_put_format(out, "U%.*s", (int)cxx_token_length(name), name);
    rewriter->at = name + cxx_token_length(name) + 1;
    put_argument(rewriter, out, "", "", "E");
    rewriter->at += *rewriter->at == 'E';
    return true;
}

static void copy_token(struct rewriter *rewriter, struct buffer *out)
{
    if (rewriter->is_in_constraint &&
        (text_starts_with(rewriter->at, "rq") || text_starts_with(rewriter->at, "rQ"))) {
        take_requirements(rewriter, out);
        return;
    }
    if (rewriter->is_in_constraint && cxx_outer_argument_length(rewriter->at)) {
        buffer_put_text(out, "fp_");
        rewriter->at += cxx_outer_argument_length(rewriter->at);
        return;
    }
    if (take_type_trait(rewriter, out))
        return;
    if (text_starts_with(rewriter->at, "sr") && !strchr("NTSD", rewriter->at[2])) {
        take_qualified_name(rewriter, out);
        return;
    }
    size_t outer = cxx_outer_parameter_length(rewriter->at),
           length = outer ?: cxx_token_length(rewriter->at);
    buffer_put(out, outer ? "T_" : rewriter->at, outer ? 2 : length);
    rewriter->at += length;
}

/* Take a concept's name, or an expression. Only the parser knows where it ends. */
static void take_constraint(struct rewriter *rewriter, bool is_clause)
{
    buffer_put_text(&rewriter->text, MARKER);
    rewriter->is_in_constraint = true;
    put_argument(rewriter, &rewriter->text, is_clause ? "X" : "L_Z", "E", is_clause ? "E" : NULL);
    rewriter->is_in_constraint = false;
}

/* A lambda's own template parameters are no arguments. libiberty reads all but constrained ones. */
static void take_lambda_head(struct rewriter *rewriter)
{
    buffer_put_text(&rewriter->text, "Ul");
    for (rewriter->at += strlen("Ul"); *rewriter->at == 'T';) {
        const char *at = rewriter->at;
        size_t concept = at[1] == 'k' ? cxx_plain_concept_length(at + 2) : 0;
        if (!concept && !(at[1] && strchr("ypn", at[1])))
            return;
        buffer_put(&rewriter->text, concept ? "Ty" : at, 2);
        rewriter->at += 2 + concept;
        if (at[1] == 'n')
            put_argument(rewriter, &rewriter->text, "", "", NULL);
    }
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
            take_constraint(rewriter, true);
        } else if (at == rewriter->friend_mark) {
            rewriter->at++;
        } else if (text_starts_with(at, "UlT")) {
            take_lambda_head(rewriter);
        } else if (text_starts_with(at, "NH")) { /* a member with an explicit `this` */
            buffer_put_text(&rewriter->text, "N");
            rewriter->at += 2;
        } else if (text_starts_with(at, "Dk") && cxx_plain_concept_length(at + 2)) {
            buffer_put_text(&rewriter->text, "Da");
            rewriter->at += 2 + cxx_plain_concept_length(at + 2);
        } else if (cxx_template_declaration_length(at)) {
            rewriter->at += cxx_template_declaration_length(at);
        } else if (*at == 'T' && at[1] && strchr("knyp", at[1])) {
            rewriter->at += 2;
            buffer_put_text(&rewriter->text, at[1] == 'n' ? MARKER : "");
            if (at[1] == 'k')
                take_constraint(rewriter, false);
        } else {
            /* Outside a constraint, the parameter would be shown as another. */
            rewriter->has_failed |= cxx_outer_parameter_length(at);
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

static bool parse_rewritten(struct cxx_tree *tree, const char *mangled, const char *friend_mark)
{
    cxx_tree_deinit(tree);
    *tree = (struct cxx_tree){0};
    struct rewriter rewriter = {.start = mangled, .at = mangled, .friend_mark = friend_mark};
    bool is_rewritten = rewrite(&rewriter);
    tree->text = buffer_text(&rewriter.text);
    if (is_rewritten && strcmp(tree->text, mangled) != 0)
        tree->root = cplus_demangle_v3_components(tree->text, OPTIONS, &tree->memory);
    unlink_constraints(tree->root);
    return tree->root;
}

bool cxx_tree_init(struct cxx_tree *tree, const char *mangled)
{
    *tree = (struct cxx_tree){0};
    if (!text_starts_with(mangled, "_Z") || strlen(mangled) > CXX_MAX_LENGTH)
        return false;
    if (parse_rewritten(tree, mangled, NULL))
        return true;
    /* A constrained friend has an F before its name. So has a function's type, which needs it. */
    size_t trials = 0;
    for (const char *at = mangled; *at && trials < MAX_FRIEND_TRIALS; at += cxx_token_length(at))
        if (*at == 'F' && isalnum((unsigned char)at[1]) && ++trials &&
            parse_rewritten(tree, mangled, at))
            return true;
    return false;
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
