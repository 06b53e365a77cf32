#include "runtime/jvm_rules.h"

/* The unrolled loops of hashes and ciphers have thousands of instructions. */
enum { MAX_INSTRUCTIONS = 16384, MAX_WAITING_PATHS = 64, MAX_RULES = 1 << 16 };
/* In words from the interpreter's frame pointer. */
enum { RETURN_SLOT = 1, LINK_SLOT = 0, SENDER_SP_SLOT = -1, METHOD_SLOT = -3 };

/* A jump out of a blob is mostly a tail call, but a few leave the frame for their target to use. */
enum proof { NO_PROOF, DIRECT_JUMP, INDIRECT_JUMP, CERTAIN };

struct follower {
    const struct jvm_target *target;
    const struct jvm_blob *blob;
    struct jvm_search search;
    VECTOR(struct jvm_path) waiting;
    struct map targets; /* of branches: each is followed once */
    struct jvm_rule best;
    enum proof proof;
    bool is_interrupted, has_moved_sp;
};

static void follower_deinit(struct follower *follower)
{
    vector_free(&follower->search.x86_memory.stores);
    vector_free(&follower->waiting);
    map_deinit(&follower->targets);
}

static struct jvm_term get(const struct follower *follower, const struct jvm_path *path,
                           unsigned number)
{
    return follower->target->cpu->sum(path, number, 0);
}

static bool is_same(struct jvm_term one, struct jvm_term other)
{
    return one.is_known && memcmp(&one, &other, sizeof one) == 0;
}

static struct jvm_term load(const struct follower *follower, const struct jvm_path *path,
                            unsigned number, int64_t offset)
{
    return follower->target->cpu->load(&follower->search, path, number, offset);
}

static struct jvm_rule without_frame(const struct follower *follower, const struct jvm_path *path)
{
    const struct arch *arch = follower->target->arch;
    return (struct jvm_rule){
        .pc = arch->lr ? get(follower, path, arch->lr) : load(follower, path, arch->sp, 0),
        .sp = follower->target->cpu->sum(path, arch->sp, arch->lr ? 0 : 8),
        .fp = get(follower, path, arch->fp),
    };
}

static struct jvm_rule at_return(const struct follower *follower, const struct jvm_path *path)
{
    const struct arch *arch = follower->target->arch;
    struct jvm_rule rule = without_frame(follower, path);
    for (unsigned number = 0; number < MIN(arch->pc, 32U); number++) {

        if (number != arch->fp && (!arch->lr || number != arch->lr) &&
            is_same(get(follower, path, number), jvm_term_sum(number, 0)))
            rule.unchanged |= UINT32_C(1) << number;
    }
    return rule;
}

static struct jvm_rule with_frame(const struct follower *follower, const struct jvm_path *path)
{
    unsigned sp = follower->target->arch->sp;
    int64_t size = (int64_t)follower->blob->frame_size;
    return (struct jvm_rule){.pc = load(follower, path, sp, size - 8),
                             .sp = follower->target->cpu->sum(path, sp, size),
                             .fp = load(follower, path, sp, size - 16)};
}

static struct jvm_rule with_interpreter_frame(const struct follower *follower,
                                              const struct jvm_path *path)
{
    unsigned fp = follower->target->arch->fp;
    return (struct jvm_rule){
        .pc = load(follower, path, fp, INT64_C(8) * RETURN_SLOT),
        .sp = load(follower, path, fp, INT64_C(8) * SENDER_SP_SLOT),
        .fp = load(follower, path, fp, INT64_C(8) * LINK_SLOT),
        .method = load(follower, path, fp, INT64_C(8) * METHOD_SLOT),
        .bcp = load(follower, path, fp, INT64_C(8) * follower->target->cpu->bcp_slot),
        .has_interpreter_frame = true,
    };
}

static void offer(struct follower *follower, enum proof proof, struct jvm_rule rule)
{
    /* Across a call, a return address is in memory. What a callee hands back is a handler's. */
    if (!follower->is_interrupted && !rule.pc.loads)
        return;
    /* A way out that takes its stack from the thread, as a yield does, skips frames. */
    if (proof > follower->proof && rule.pc.is_known &&
        rule.pc.base != follower->target->cpu->thread_register) {
        follower->best = rule;
        follower->proof = proof;
    }
}

static void jump(struct follower *follower, const struct jvm_path *path, uint64_t target)
{
    const struct stack_copy *code = &follower->search.code;
    if (target - code->start >= code->bytes.size) {
        offer(follower, DIRECT_JUMP, without_frame(follower, path));
    } else if (!map_get(&follower->targets, target)) {
        /* With too many, the newest makes room: the oldest are the exits of the outer loops. */
        if (follower->waiting.count == MAX_WAITING_PATHS)
            map_set(&follower->targets, follower->waiting.items[--follower->waiting.count].pc, 0);
        map_set(&follower->targets, target, 1);
        vector_push(&follower->waiting, *path);
        follower->waiting.items[follower->waiting.count - 1].pc = target;
    }
}

static void jump_indirectly(struct follower *follower, const struct jvm_path *path,
                            struct jvm_flow flow)
{
    const struct jvm_target *target = follower->target;
    struct jvm_rule rule = without_frame(follower, path);
    struct jvm_term thrower = get(follower, path, target->cpu->thrower_register);
    bool is_interpreter = follower->blob->kind == JVM_INTERPRETER;
    /* On the way to a handler, the return address is popped: in the interpreter, before the
     * exception. */
    bool is_throwing = flow.through && is_same(thrower, load(follower, path, target->arch->sp,
                                                             is_interpreter ? -16 : -8));
    if (is_throwing || (is_interpreter && flow.through)) {
        /* The interpreter returns through a register, and dispatches through a table. */
        rule.pc = is_throwing ? thrower : get(follower, path, flow.through - 1);
        rule.sp = get(follower, path, target->arch->sp);
        offer(follower, INDIRECT_JUMP, rule);
    } else if (is_interpreter) {
        offer(follower, CERTAIN, with_interpreter_frame(follower, path));
    } else if (follower->blob->kind == JVM_ADAPTERS) {
        rule.sp = get(follower, path, target->cpu->sender_sp_register(target->version));
        offer(follower, CERTAIN, rule);
    } else if (follower->blob->kind != JVM_NMETHOD) { /* where it is a switch */
        offer(follower, INDIRECT_JUMP, rule);
    }
}

static bool is_frame_complete(const struct jvm_blob *blob, struct jvm_flow last, uint64_t pc)
{
    return jvm_blob_is_method(blob) && blob->frame_size &&
           (pc == blob->frame_complete ||
            (last.kind == JVM_FLOW_CALL && jvm_blob_has_point(blob, pc)));
}

/* False at the end of the path. */
static bool advance(struct follower *follower, struct jvm_path *path)
{
    struct jvm_flow flow = follower->target->cpu->step(&follower->search, path);
    unsigned sp = follower->target->arch->sp;
    follower->has_moved_sp |= !is_same(get(follower, path, sp), jvm_term_sum(sp, 0));
    if (flow.kind == JVM_FLOW_BRANCH || flow.kind == JVM_FLOW_JUMP)
        jump(follower, path, flow.target);
    if (flow.kind == JVM_FLOW_LOST || flow.kind == JVM_FLOW_JUMP)
        return false;
    if (flow.kind == JVM_FLOW_RETURN)
        offer(follower, CERTAIN, at_return(follower, path));
    else if (flow.kind == JVM_FLOW_JUMP_INDIRECT)
        jump_indirectly(follower, path, flow);
    else if (flow.kind == JVM_FLOW_FRAME_LOAD && follower->blob->kind == JVM_INTERPRETER)
        offer(follower, CERTAIN, with_interpreter_frame(follower, path));
    else if (is_frame_complete(follower->blob, flow, path->pc))
        offer(follower, CERTAIN, with_frame(follower, path));
    else
        return true;
    return false;
}

static struct jvm_rule derive(const struct jvm_target *target, const struct jvm_blob *blob,
                              uint64_t pc, bool is_interrupted)
{
    SCOPED(follower)
    struct follower follower = {.target = target,
                                .blob = blob,
                                .search.code = blob->code,
                                .is_interrupted = is_interrupted};
    vector_push(&follower.waiting, target->cpu->begin(&follower.search, pc));
    for (int budget = MAX_INSTRUCTIONS; follower.waiting.count && follower.proof != CERTAIN;) {
        struct jvm_path path = follower.waiting.items[--follower.waiting.count];
        while (--budget >= 0 && advance(&follower, &path)) {
        }
    }
    /* A stub has its frame where it calls the VM, and a method has it in a loop without end. */
    bool has_frame = jvm_blob_is_method(blob)
                         ? !follower.proof && !follower.has_moved_sp && pc >= blob->frame_complete
                         : follower.proof != CERTAIN && !is_interrupted;
    struct jvm_rule rule =
        has_frame && blob->frame_size ? jvm_rule_of_frame(target, blob) : follower.best;
    rule.follows_call = target->cpu->follows_call(&blob->code, pc);
    return rule;
}

struct jvm_rule jvm_rule_at(const struct jvm_target *target, struct jvm_blob *blob, uint64_t pc,
                            bool is_interrupted)
{
    uint64_t key = (pc - blob->address) << 1 | is_interrupted;
    size_t known = map_get(&blob->rules_by_pc, key);
    if (known)
        return blob->rules.items[known - 1];
    struct jvm_rule rule = derive(target, blob, pc, is_interrupted);
    if (blob->rules.count < MAX_RULES) {
        vector_push(&blob->rules, rule);
        map_set(&blob->rules_by_pc, key, blob->rules.count);
    }
    return rule;
}

struct jvm_rule jvm_rule_of_frame(const struct jvm_target *target, const struct jvm_blob *blob)
{
    int64_t size = (int64_t)blob->frame_size;
    if (!size)
        return (struct jvm_rule){0};
    return (struct jvm_rule){.pc = jvm_term_loaded(target->arch->sp, size - 8),
                             .sp = jvm_term_sum(target->arch->sp, size),
                             .fp = jvm_term_loaded(target->arch->sp, size - 16),
                             .follows_call = true};
}

struct jvm_rule jvm_rule_of_entry(const struct jvm_target *target)
{
    const struct arch *arch = target->arch;
    return (struct jvm_rule){.pc = arch->lr ? jvm_term_sum(arch->lr, 0)
                                            : jvm_term_loaded(arch->sp, 0),
                             .sp = jvm_term_sum(arch->sp, arch->lr ? 0 : 8),
                             .fp = jvm_term_sum(arch->fp, 0)};
}
