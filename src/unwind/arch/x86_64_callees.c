#include "unwind/arch/x86_64_callees.h"

#include "base/text.h"
#include "unwind/arch/x86_64_decoder.h"

enum { MAX_DEPTH = 3, MAX_INSTRUCTIONS = 2048 };

static bool is_final_name(const char *name)
{
    static const char *const names[] = {"abort",
                                        "exit",
                                        "_exit",
                                        "_Exit",
                                        "quick_exit",
                                        "pthread_exit",
                                        "thrd_exit",
                                        "err",
                                        "errx",
                                        "verr",
                                        "verrx",
                                        "longjmp",
                                        "_longjmp",
                                        "siglongjmp",
                                        "__longjmp_chk",
                                        "__assert_fail",
                                        "__stack_chk_fail",
                                        "__chk_fail",
                                        "__fortify_fail",
                                        "__libc_start_main",
                                        "_Unwind_Resume",
                                        "__cxa_throw",
                                        "__cxa_rethrow",
                                        "__cxa_bad_cast",
                                        "__cxa_bad_typeid",
                                        "__cxa_call_unexpected",
                                        "__cxa_throw_bad_array_new_length",
                                        "_ZSt9terminatev"};
    size_t length = strchrnul(name, '@') - name;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strlen(names[i]) == length && memcmp(names[i], name, length) == 0)
            return true;
    return text_starts_with(name, "_ZSt") && strstr(name, "__throw_");
}

static bool has_final_name(struct binary *binary, uint64_t address)
{
    const struct symbol *symbol = binary_find_name(binary, address);
    return symbol && symbol->address == address && is_final_name(symbol->name);
}

struct search {
    VECTOR(uint64_t) pending;
    struct map seen;
};

static enum x86_callee judge(struct x86_callees *callees, uint64_t target, unsigned depth);

static enum x86_callee follow(struct x86_callees *callees, struct search *search, uint64_t address,
                              unsigned depth)
{
    for (struct x86_instruction next; !map_get(&search->seen, address); address += next.length) {
        if (search->seen.count == MAX_INSTRUCTIONS ||
            !x86_decode_at(callees->binary->image, address, &next) || next.flow == X86_JUMP_BY_SLOT)
            return X86_MAY_RETURN;
        map_set(&search->seen, address, true);
        /* Assembly leaves its subroutines by jump tables too. */
        if (next.flow == X86_RETURN || next.flow == X86_JUMP_INDIRECT)
            return X86_RETURNS;
        if (next.flow == X86_BRANCH || next.flow == X86_JUMP)
            vector_push(&search->pending, next.target);
        if (next.flow == X86_JUMP || next.flow == X86_TRAP ||
            (next.flow == X86_CALL && judge(callees, next.target, depth + 1) == X86_NEVER_RETURNS))
            break;
    }
    return X86_NEVER_RETURNS;
}

static enum x86_callee examine(struct x86_callees *callees, uint64_t target, unsigned depth)
{
    if (has_final_name(callees->binary, target))
        return X86_NEVER_RETURNS;
    if (depth == MAX_DEPTH)
        return X86_MAY_RETURN;
    struct search search = {0};
    enum x86_callee best = X86_NEVER_RETURNS;
    vector_push(&search.pending, target);
    while (search.pending.count && best != X86_RETURNS) {
        enum x86_callee found =
            follow(callees, &search, search.pending.items[--search.pending.count], depth);
        best = MAX(best, found);
    }
    vector_free(&search.pending);
    map_deinit(&search.seen);
    return best;
}

/* The depth is part of the key, so that no answer depends on what was asked before. */
static enum x86_callee judge(struct x86_callees *callees, uint64_t target, unsigned depth)
{
    if (!target)
        return X86_MAY_RETURN;
    uint64_t key = target * (MAX_DEPTH + 1) + depth;
    pthread_mutex_lock(&callees->lock);
    enum x86_callee verdict = map_get(&callees->known, key);
    pthread_mutex_unlock(&callees->lock);
    if (verdict)
        return verdict;
    verdict = examine(callees, target, depth);
    pthread_mutex_lock(&callees->lock);
    map_set(&callees->known, key, verdict);
    pthread_mutex_unlock(&callees->lock);
    return verdict;
}

enum x86_callee x86_callees_judge(struct x86_callees *callees, uint64_t target)
{
    return judge(callees, target, 0);
}
