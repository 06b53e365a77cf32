#include "runtime/jvm_reader.h"

#include "elf/exports.h"
#include "runtime/jvm_code_cache.h"
#include "runtime/jvm_rules.h"
#include "runtime/jvm_stubs.h"

/* An address that is further from the copy than this is not on the same stack. */
enum { MAX_STACK_BYTES = 1 << 20 };

struct jvm {
    struct jvm_target target;
    struct jvm_layout layout;
    struct jvm_freeing freeing;
    struct jvm_methods methods;
    struct jvm_code_cache code;
    struct jvm_stubs stubs;
    uint64_t call_stub_return; /* where Java returns to the VM that called it */
    bool has_all_scopes;       /* and not only those of safepoints */
};

enum callee { CALLEE_NATIVE, CALLEE_STUB, CALLEE_DEOPTIMIZER, CALLEE_JAVA };

/** A walk through frames in the code cache, and what the last step says of the next frame. */
struct java_walk {
    struct jvm *jvm;
    struct mixed_walk *mixed;
    enum callee callee;
    size_t sure_count; /* of the frames up to the first whose code is in doubt; or 0 */
    bool
        has_sp; /* otherwise the walk's is only a lower bound, as after an adapter has aligned it */
};

static bool is_in(struct binary *binary)
{
    return image_find_export(binary_image(binary), "gHotSpotVMStructs");
}

static void destroy(void *state)
{
    struct jvm *jvm = state;
    jvm_stubs_deinit(&jvm->stubs);
    jvm_code_cache_deinit(&jvm->code);
    jvm_methods_deinit(&jvm->methods);
    jvm_freeing_deinit(&jvm->freeing);
    free(jvm);
}

static void *create(const struct runtime_process *process, struct error **refusal)
{
    uint16_t machine = process->arch->machine;
    if (machine != EM_X86_64 && machine != EM_AARCH64) {
        *refusal = error_new("Sonde reads HotSpot only on x86-64 and aarch64");
        return NULL;
    }
    struct jvm_layout layout;
    if (!jvm_layout_read(process, &layout, refusal))
        return NULL;
    struct jvm *jvm = NEW(struct jvm);
    jvm->layout = layout;
    jvm->target = (struct jvm_target){.arch = process->arch,
                                      .cpu = machine == EM_X86_64 ? &jvm_x86_64 : &jvm_aarch64,
                                      .version = layout.version};
    jvm->call_stub_return = jvm_read(&layout, 0, JVM_CALL_STUB_RETURN);
    jvm->has_all_scopes = jvm_flag_is_on(&layout, "DebugNonSafepoints");
    jvm_freeing_init(&jvm->freeing, process, &layout);
    jvm->methods = (struct jvm_methods){
        .layout = &jvm->layout, .freeing = &jvm->freeing, .functions = process->functions};
    jvm_code_cache_init(&jvm->code, &jvm->methods);
    jvm_stubs_init(&jvm->stubs, process);
    return jvm;
}

static uint64_t current_pc(const struct java_walk *java)
{
    return java->mixed->walk.registers.values[java->jvm->target.arch->pc];
}

static bool end(struct java_walk *java, enum stop stop)
{
    java->mixed->walk.stop = stop;
    return false;
}

static void add(struct java_walk *java, managed_function_id function, uint32_t line,
                enum frame_flag flags)
{
    mixed_walk_add(java->mixed, RUNTIME_JVM, function, line, flags);
}

/* On failure the walk has its stop, which holds only if the walk then ends. */
static bool evaluate(struct java_walk *java, struct jvm_term term, uint64_t *out)
{
    const struct walk *walk = &java->mixed->walk;
    if (!term.is_known || (term.base == java->jvm->target.arch->sp && !java->has_sp) ||
        !registers_get(&walk->registers, term.base, out))
        return end(java, STOP_NO_UNWIND_INFO);
    for (unsigned i = 0; i < term.loads; i++) {
        uint64_t address = *out + term.offsets[i], start = walk->input->stack.start;
        if (!walk_read(walk, address, out))
            return end(java,
                       address - start < MAX_STACK_BYTES ? STOP_COPY_ENDED : STOP_NO_UNWIND_INFO);
    }
    *out += term.offsets[term.loads];
    return true;
}

static bool go_to_caller(struct java_walk *java, const struct jvm_rule *rule, enum callee callee)
{
    struct walk *walk = &java->mixed->walk;
    const struct arch *arch = java->jvm->target.arch;
    uint64_t pc, sp, fp, old_sp = walk->registers.values[arch->sp];
    bool has_fp = evaluate(java, rule->fp, &fp), has_sp = evaluate(java, rule->sp, &sp);
    if (!evaluate(java, rule->pc, &pc))
        return false;
    /* On aarch64, an interpreted callee's frame can lie within the spare room of its caller's. */
    has_sp = has_sp && (sp > old_sp || (sp == old_sp && (walk->is_interrupted || !java->has_sp)));
    if (!has_sp && !walk->is_interrupted && !(has_fp && fp > walk->registers.values[arch->fp]))
        return end(java, STOP_NO_UNWIND_INFO);
    pc &= walk->address_mask;
    /* Only stubs return to native code, and only they preserve registers. */
    if (!jvm_code_cache_holds(&java->jvm->code, pc) &&
        (callee == CALLEE_JAVA || !has_sp || !maps_find(walk->input->maps, pc)))
        return end(java, STOP_NO_UNWIND_INFO);
    walk->registers.known &= callee == CALLEE_JAVA ? 0 : rule->unchanged;
    if (has_fp)
        registers_set(&walk->registers, arch->fp, fp);
    walk_return(walk, pc, has_sp ? sp : old_sp);
    java->has_sp = has_sp;
    java->callee = callee;
    return true;
}

/* The register is ahead of the frame's copy, but it serves other purposes between bytecodes. */
static bool find_bci(struct java_walk *java, const struct jvm_method *method,
                     const struct jvm_rule *rule, uint64_t *bci)
{
    uint64_t bcp;
    *bci = 0;
    if (!registers_get(&java->mixed->walk.registers, java->jvm->target.cpu->bcp_register, &bcp) ||
        bcp - method->code >= method->code_size) {
        if (!method->code_size || !evaluate(java, rule->bcp, &bcp))
            return true;
    }
    *bci = bcp - method->code;
    return *bci < method->code_size;
}

/* A method's entry sets the frame pointer first. What it has yet to push is in a register. */
static struct jvm_term unless_unpushed(const struct java_walk *java, struct jvm_term slot,
                                       unsigned number)
{
    const struct walk *walk = &java->mixed->walk;
    const struct arch *arch = java->jvm->target.arch;
    bool is_unpushed =
        walk->is_interrupted && slot.loads == 1 && slot.base == arch->fp &&
        walk->registers.values[arch->fp] >= walk->registers.values[arch->sp] &&
        walk->registers.values[arch->fp] + slot.offsets[0] < walk->registers.values[arch->sp];
    return is_unpushed ? jvm_term_sum(number, 0) : slot;
}

static bool step_interpreted(struct java_walk *java, struct jvm_blob *blob)
{
    struct jvm *jvm = java->jvm;
    uint64_t time_ns = java->mixed->time_ns, address, bci;
    /* The frames that replace a compiled one are laid out first, and filled in later. */
    if (java->callee == CALLEE_DEOPTIMIZER)
        return end(java, STOP_NO_UNWIND_INFO);
    struct jvm_rule rule =
        jvm_rule_at(&jvm->target, blob, current_pc(java), java->mixed->walk.is_interrupted);
    if (!rule.has_interpreter_frame) {
        add(java, blob->function, 0, FRAME_INTERPRETER);
        return go_to_caller(java, &rule, CALLEE_JAVA);
    }
    const struct jvm_cpu *cpu = jvm->target.cpu;
    rule.method = unless_unpushed(java, rule.method, cpu->method_register);
    rule.sp = unless_unpushed(java, rule.sp, cpu->sender_sp_register(jvm->target.version));
    if (!evaluate(java, rule.method, &address)) {
        if (java->mixed->walk.is_interrupted)
            add(java, 0, 0, 0);
        return false;
    }
    const struct jvm_method *method = jvm_methods_find(&jvm->methods, address, time_ns);
    if (!method || !jvm_method_was_there(method, time_ns))
        add(java, 0, 0, 0);
    else if (find_bci(java, method, &rule, &bci))
        add(java, method->function, jvm_method_line(method, (int64_t)bci), 0);
    else
        return end(java, STOP_NO_UNWIND_INFO);
    return go_to_caller(java, &rule, CALLEE_JAVA);
}

/* Code in doubt lends no name. Its frame's size counts if it leads through to the Java's caller. */
static void add_compiled(struct java_walk *java, const struct jvm_blob *blob, uint32_t line)
{
    bool was_there = jvm_blob_was_there(blob, java->mixed->time_ns);
    add(java, was_there ? blob->function : 0, was_there ? line : 0, 0);
    if (!was_there && !java->sure_count)
        java->sure_count = java->mixed->frames->count;
}

/* Between safepoints, the next one stands in for the pc, as it does in the VM's own profilers. */
static void add_scopes(struct java_walk *java, const struct jvm_blob *blob, uint64_t pc,
                       bool with_inlined)
{
    const struct jvm_point *point = jvm_blob_find_point(blob, pc);
    if (!point || pc < blob->frame_complete || !jvm_blob_was_there(blob, java->mixed->time_ns)) {
        add_compiled(java, blob, blob->first_line);
        return;
    }
    enum frame_flag inlined =
        FRAME_INLINED | (point->pc == pc || java->jvm->has_all_scopes ? 0 : FRAME_INEXACT);
    for (uint32_t id = point->scope; id; id = blob->scopes.items[id - 1].caller) {
        const struct jvm_scope *scope = &blob->scopes.items[id - 1];
        if (with_inlined || !scope->caller)
            add(java, scope->function, scope->line, scope->caller ? inlined : 0);
    }
}

static bool step_compiled(struct java_walk *java, struct jvm_blob *blob)
{
    const struct jvm_target *target = &java->jvm->target;
    bool is_interrupted = java->mixed->walk.is_interrupted;
    uint64_t pc = current_pc(java);
    if (is_interrupted && pc >= blob->call_stubs && pc < blob->handlers) {
        struct jvm_rule rule = jvm_rule_of_entry(target);
        return go_to_caller(java, &rule, CALLEE_JAVA);
    }
    struct jvm_term original_pc =
        jvm_term_loaded(target->arch->sp, (int64_t)blob->original_pc_offset);
    bool is_deoptimized = pc == blob->deopt_handler || pc == blob->deopt_mh_handler;
    if (is_deoptimized && !evaluate(java, original_pc, &pc))
        return false;
    pc &= java->mixed->walk.address_mask;

    bool is_at_safepoint = !is_interrupted && jvm_blob_has_point(blob, pc);
    bool has_frame = is_deoptimized || pc >= blob->handlers ||
                     (is_at_safepoint && java->callee != CALLEE_NATIVE);
    struct jvm_rule rule =
        has_frame ? jvm_rule_of_frame(target, blob) : jvm_rule_at(target, blob, pc, is_interrupted);
    if (!is_interrupted && !is_at_safepoint && (java->callee == CALLEE_JAVA || !rule.follows_call))
        return end(java, STOP_NO_UNWIND_INFO);
    bool is_in_body =
        rule.sp.base != target->arch->sp || rule.sp.offsets[0] >= (int64_t)blob->frame_size;
    add_scopes(java, blob, pc, is_in_body);
    return go_to_caller(java, &rule, CALLEE_JAVA);
}

static bool step_native_wrapper(struct java_walk *java, struct jvm_blob *blob)
{
    const struct jvm_target *target = &java->jvm->target;
    bool is_interrupted = java->mixed->walk.is_interrupted;
    struct jvm_rule rule = jvm_rule_at(target, blob, current_pc(java), is_interrupted);
    if (!is_interrupted && !rule.follows_call)
        return end(java, STOP_NO_UNWIND_INFO);
    add_compiled(java, blob, 0);
    return go_to_caller(java, &rule, CALLEE_JAVA);
}

static struct jvm_rule rule_of_stub(const struct java_walk *java, struct jvm_blob *blob)
{
    const struct jvm_target *target = &java->jvm->target;
    bool is_interrupted = java->mixed->walk.is_interrupted;
    if (blob->kind == JVM_FRAMELESS && is_interrupted)
        return jvm_rule_of_entry(target);
    /* These rebuild the stack, and only their calls into the VM see it whole. */
    if (blob->kind == JVM_DEOPTIMIZER || blob->kind == JVM_SAVER)
        return is_interrupted ? (struct jvm_rule){0} : jvm_rule_of_frame(target, blob);
    return jvm_rule_at(target, blob, current_pc(java), is_interrupted);
}

static bool step_stub(struct java_walk *java, struct jvm_blob *blob)
{
    bool is_interrupted = java->mixed->walk.is_interrupted;
    uint64_t pc = current_pc(java);
    const struct jvm_stub *stub =
        blob->kind == JVM_STUBS ? jvm_stubs_find(&java->jvm->stubs, pc) : NULL;
    struct jvm_rule rule = rule_of_stub(java, blob);
    bool is_switching = stub && stub->switches_stacks;
    /* A virtual thread whose outer frames are still in the heap returns to a stub that thaws them.
     */
    if (java->callee == CALLEE_JAVA && (is_switching || !rule.follows_call))
        return end(java, is_switching || !stub ? STOP_STACK_SWITCH : STOP_NO_UNWIND_INFO);
    if (!is_interrupted && !rule.follows_call)
        return end(java, STOP_NO_UNWIND_INFO);
    add(java, stub ? stub->function : blob->function, 0,
        pc == java->jvm->call_stub_return ? FRAME_INTERPRETER : 0);
    if (is_switching)
        return end(java, STOP_STACK_SWITCH);
    return go_to_caller(java, &rule,
                        blob->kind == JVM_DEOPTIMIZER ? CALLEE_DEOPTIMIZER : CALLEE_STUB);
}

static bool step_blob(struct java_walk *java)
{
    struct mixed_walk *mixed = java->mixed;
    if (mixed->frames->count >= UNWIND_MAX_FRAMES)
        return end(java, STOP_TOO_DEEP);
    struct jvm_blob *blob = jvm_code_cache_find(
        &java->jvm->code, current_pc(java) - !mixed->walk.is_interrupted, mixed->time_ns);
    if (!blob) {
        add(java, 0, 0, 0);
        return end(java, STOP_NO_UNWIND_INFO);
    }
    switch (blob->kind) {
    case JVM_INTERPRETER:
        return step_interpreted(java, blob);
    case JVM_NMETHOD:
        return step_compiled(java, blob);
    case JVM_NATIVE_WRAPPER:
        return step_native_wrapper(java, blob);
    default:
        return step_stub(java, blob);
    }
}

static enum runtime_step step(void *state, struct mixed_walk *mixed)
{
    struct java_walk java = {.jvm = state, .mixed = mixed, .has_sp = true};
    /* Also in native samples: the more often the counters are seen, the less is in doubt. */
    if (!mixed->frames->count)
        jvm_freeing_update(&java.jvm->freeing, mixed->time_ns);
    if (!jvm_code_cache_holds(&java.jvm->code, current_pc(&java)))
        return RUNTIME_STEP_NATIVE;
    do {
        if (step_blob(&java))
            continue;
        if (java.sure_count && mixed->walk.stop != STOP_STACK_SWITCH) {
            mixed->frames->count = java.sure_count;
            mixed->walk.stop = STOP_NO_UNWIND_INFO;
        }
        return RUNTIME_STEP_ENDED;
    } while (jvm_code_cache_holds(&java.jvm->code, current_pc(&java)));
    return RUNTIME_STEP_STEPPED;
}

static bool holds_code(const void *state, uint64_t address)
{
    const struct jvm *jvm = state;
    return jvm_code_cache_holds(&jvm->code, address);
}

const struct runtime_reader jvm_reader = {
    .id = RUNTIME_JVM,
    .is_in = is_in,
    .create = create,
    .destroy = destroy,
    .starts_early = true, /* the counters of freeing vouch only for later samples */
    .step = step,
    .holds_code = holds_code,
};
