#include "unwind/arch/x86_64_derive.h"

#include "base/text.h"
#include "unwind/arch/x86_64_paths.h"

#include <dwarf.h>

enum { FUNCTION_ALIGNMENT = 16, MAX_PROLOGUE = 512, MAX_EXPRESSION_SIZE = 32 };
enum { MAX_FUNCTION_SIZE = 1 << 18 };
enum verdict { IS_NO_START = 1, IS_LIKELY_START, IS_START };

static const struct x86_value cfa_at_entry = {.origin = RSP, .offsets = {8}};

void x86_code_init(struct x86_code *code, struct binary *binary)
{
    *code = (struct x86_code){.callees = {.binary = binary, .lock = PTHREAD_MUTEX_INITIALIZER},
                              .lock = PTHREAD_MUTEX_INITIALIZER};
}

void x86_code_deinit(struct x86_code *code)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&code->gaps, &position));)
        free(map_entry_pointer(entry));
    map_deinit(&code->gaps);
    map_deinit(&code->starts);
    map_deinit(&code->callees.known);
    arena_deinit(&code->expressions);
}

static struct x86_scope scope_of(struct x86_code *code, struct code_range range)
{
    pthread_mutex_lock(&code->lock);
    const struct x86_gap *gap = map_get_pointer(&code->gaps, range.start);
    if (!gap) {
        gap = x86_gap_create(code->callees.binary->image, range.start, range.end);
        map_set_pointer(&code->gaps, range.start, gap);
    }
    pthread_mutex_unlock(&code->lock);
    return (struct x86_scope){.callees = &code->callees, .gap = gap};
}

static bool is_call_aligned(const struct x86_frame *frame)
{
    return frame->cfa.origin != RSP || frame->cfa.loads || frame->cfa.offsets[0] % 16 == 0;
}

/* A function moves the stack pointer by an odd number of words before it calls. A part does not. */
static bool aligns_first_call(const struct x86_scope *scope, uint64_t start)
{
    struct x86_instruction next = {.flow = X86_NEXT};
    uint64_t at = start;
    for (; next.flow == X86_NEXT || next.flow == X86_BRANCH; at += next.length)
        if (at - start > MAX_PROLOGUE || !x86_decode_at(scope->callees->binary->image, at, &next))
            return false;
    struct x86_frame frame;
    return next.flow == X86_CALL && x86_frame_by_entry(scope, start, at, true, &frame) &&
           (frame.cfa.origin == RSP || frame.cfa.origin == RBP) && is_call_aligned(&frame);
}

/* A case of a switch also follows an end, but has its function's frame. */
static enum verdict examine_start(const struct x86_scope *scope, uint64_t address)
{
    unsigned marks = x86_gap_marks(scope->gap, address);
    bool is_aligned = address % FUNCTION_ALIGNMENT == 0;
    if (x86_is_proven_entry(scope, address))
        return IS_START;
    if ((marks & X86_CROSSED) || ((marks & X86_JUMPED_TO) && !is_aligned))
        return IS_NO_START;
    struct x86_frame frame;
    enum x86_evidence evidence = x86_frame_by_returns(scope, address, false, &frame);
    bool has_return = evidence < X86_NO_RETURN;
    if (has_return && !x86_value_equals(frame.cfa, cfa_at_entry))
        return IS_NO_START;
    if (evidence == X86_DIRECT || aligns_first_call(scope, address))
        return IS_START;
    return has_return || (marks & X86_ADDRESS_TAKEN) || address == scope->gap->start
               ? IS_LIKELY_START
               : IS_NO_START;
}

static enum verdict judge_start(struct x86_code *code, const struct x86_scope *scope,
                                uint64_t address)
{
    unsigned marks = x86_gap_marks(scope->gap, address);
    if (!(marks & X86_STARTS_INSTRUCTION) || !(marks & (X86_AFTER_END | X86_CALLED)))
        return IS_NO_START;
    pthread_mutex_lock(&code->lock);
    enum verdict verdict = map_get(&code->starts, address);
    pthread_mutex_unlock(&code->lock);
    if (verdict)
        return verdict;
    verdict = examine_start(scope, address);
    pthread_mutex_lock(&code->lock);
    map_set(&code->starts, address, verdict);
    pthread_mutex_unlock(&code->lock);
    return verdict;
}

struct start {
    uint64_t address;
    enum verdict verdict;
};

static struct start find_start(struct x86_code *code, const struct x86_scope *scope,
                               uint64_t address)
{
    const struct symbol *symbol = binary_find_symbol(code->callees.binary, address);
    uint64_t named = symbol && x86_is_proven_entry(scope, symbol->address) ? symbol->address : 0;
    for (uint64_t left = MAX_FUNCTION_SIZE; left && x86_gap_holds(scope->gap, address);
         left--, address--) {
        /* Within a symbol, only a subroutine starts anew. */
        if (named && address != named && !(x86_gap_marks(scope->gap, address) & X86_CALLED))
            continue;
        enum verdict verdict = address == named ? IS_START : judge_start(code, scope, address);
        if (verdict != IS_NO_START)
            return (struct start){.address = address, .verdict = verdict};
    }
    return (struct start){.verdict = IS_NO_START};
}

uint64_t x86_function_start(struct x86_code *code, struct code_range gap, uint64_t address)
{
    struct x86_scope scope = scope_of(code, gap);
    return find_start(code, &scope, address).address;
}

uint64_t x86_function_end(struct x86_code *code, struct code_range gap, uint64_t start)
{
    struct x86_scope scope = scope_of(code, gap);
    uint64_t end = start;
    for (uint64_t at = start; x86_gap_holds(scope.gap, at); at++) {
        struct x86_instruction instruction;
        if (at > start && judge_start(code, &scope, at) != IS_NO_START)
            break;
        if ((x86_gap_marks(scope.gap, at) & X86_STARTS_INSTRUCTION) &&
            x86_decode_at(code->callees.binary->image, at, &instruction) && !instruction.is_padding)
            end = at + instruction.length;
    }
    return end;
}

/* The less the way to the returns proves, the more the way from the entry has to. */
static bool find_frame(struct x86_code *code, const struct x86_scope *scope, uint64_t address,
                       bool is_call, struct x86_frame *frame)
{
    enum x86_evidence evidence = x86_frame_by_returns(scope, address + is_call, is_call, frame);
    /* A prologue may be yet to push what the epilogue reads by rbp. */
    bool may_be_unsaved = frame->cfa.origin == RBP && frame->cfa.loads && !is_call;
    if (evidence == X86_DIRECT && !may_be_unsaved)
        return true;
    struct start start = find_start(code, scope, address);
    struct x86_frame by_entry;
    if (!start.address ||
        !x86_frame_by_entry(scope, start.address, address + is_call, is_call, &by_entry))
        return evidence <= X86_PAST_DISPATCH;
    if (may_be_unsaved && start.verdict == IS_START && !by_entry.cfa.loads)
        *frame = by_entry;
    int64_t distance = 0;
    bool is_comparable = x86_value_distance(frame->cfa, by_entry.cfa, &distance);
    if (evidence <= X86_PAST_DISPATCH || (evidence == X86_PAST_TAIL_CALL && is_comparable))
        return !distance;
    *frame = by_entry;
    return start.verdict == IS_START || (is_call && is_call_aligned(frame));
}

static size_t put_sleb(uint8_t *out, int32_t number)
{
    size_t size = 0;
    for (; number < -64 || number > 63; number >>= 7)
        out[size++] = (number & 0x7f) | 0x80;
    out[size++] = number & 0x7f;
    return size;
}

static struct cfi_rule expression_rule(struct x86_code *code, enum cfi_how how,
                                       struct x86_value value)
{
    uint8_t bytes[MAX_EXPRESSION_SIZE] = {DW_OP_breg0 + value.origin};
    size_t size = 1 + put_sleb(bytes + 1, value.offsets[0]);
    for (uint32_t i = 1; i <= value.loads; i++) {
        bytes[size++] = DW_OP_deref;
        bytes[size++] = DW_OP_consts;
        size += put_sleb(bytes + size, value.offsets[i]);
        bytes[size++] = DW_OP_plus;
    }
    pthread_mutex_lock(&code->lock);
    const uint8_t *kept = arena_copy(&code->expressions, bytes, size);
    pthread_mutex_unlock(&code->lock);
    return (struct cfi_rule){.how = how, .offset = size, .expression = kept};
}

/* A sample has neither the heap nor the red zone. */
static bool is_in_sample(struct x86_value value)
{
    if (value.origin >= X86_UNKNOWN)
        return false;
    return !value.loads || value.origin == RBP || (value.origin == RSP && value.offsets[0] >= 0);
}

static struct cfi_rule register_rule(struct x86_code *code, const struct x86_frame *frame,
                                     unsigned number)
{
    struct x86_value value = frame->registers[number], slot;
    int64_t offset;
    if (number == RSP || x86_value_equals(value, (struct x86_value){.origin = number}))
        return (struct cfi_rule){.how = CFI_SAME};
    bool is_loaded = x86_value_source(value, &slot);
    bool is_in_red_zone = value.origin == RSP && value.loads && value.offsets[0] < 0;
    /* Anchors take such a slot to be written on every entry, as padding or a local may not be. */
    if (is_loaded && !is_in_red_zone && x86_is_callee_saved(number) &&
        x86_value_distance(slot, frame->cfa, &offset) && offset < -8 && offset >= INT32_MIN)
        return (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = (int32_t)offset};
    if (is_in_sample(value) && !value.loads)
        return (struct cfi_rule){
            .how = CFI_IN_REGISTER, .base = value.origin, .offset = value.offsets[0]};
    if (is_in_sample(value) && is_loaded)
        return expression_rule(code, CFI_AT_EXPRESSION, slot);
    return (struct cfi_rule){.how = CFI_UNDEFINED};
}

bool x86_is_after_clone(const struct image *image, uint64_t address)
{
    static const char code[] = "\x0f\x05\x48\x85\xc0\x7c";
    for (uint64_t past = 0; past < 10; past++)
        if (span_starts_with(image_bytes_at(image, address - past), code, sizeof code - 1))
            return true;
    return false;
}

/* A new thread has no caller. V8's builtins share frames, and move their return addresses. */
static bool breaks_convention(struct binary *binary, uint64_t address)
{
    const struct symbol *symbol = binary_find_symbol(binary, address);
    return (symbol && text_starts_with(symbol->name, "Builtins_")) ||
           x86_is_after_clone(binary->image, address);
}

static bool describe_frame(struct x86_code *code, const struct x86_frame *frame,
                           struct cfi_row *row)
{
    struct x86_value cfa = frame->cfa;
    if (!is_in_sample(cfa) || (cfa.origin == RSP && !cfa.loads && cfa.offsets[0] < 8))
        return false;
    *row = (struct cfi_row){.return_register = RIP, .is_derived = true};
    row->cfa = cfa.loads ? expression_rule(code, CFI_IS_EXPRESSION, cfa)
                         : (struct cfi_rule){.how = CFI_IN_REGISTER,
                                             .base = cfa.origin,
                                             .offset = cfa.offsets[0]};
    for (unsigned number = 0; number < RIP; number++)
        row->registers[number] = register_rule(code, frame, number);
    row->registers[RIP] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = -8};
    return true;
}

bool x86_derive_row(struct x86_code *code, struct code_range gap, uint64_t address, bool is_call,
                    struct cfi_row *row)
{
    if (breaks_convention(code->callees.binary, address))
        return false;
    struct x86_scope scope = scope_of(code, gap);
    struct x86_frame frame;
    return find_frame(code, &scope, address, is_call, &frame) && describe_frame(code, &frame, row);
}

/* The return address is popped before the system call, as the child will overwrite its slot. */
static bool describe_vfork(const struct image *image, uint64_t address, struct cfi_row *row)
{
    static const char code[] = "\x41\x5c\x0f\x05\x41\x54"; /* pop %r12; syscall; push %r12 */
    if (!span_starts_with(image_bytes_at(image, address - 2), code, sizeof code - 1) &&
        !span_starts_with(image_bytes_at(image, address - 4), code, sizeof code - 1))
        return false;
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = RSP}, .return_register = RIP};
    row->registers[RIP] = (struct cfi_rule){.how = CFI_IN_REGISTER, .base = R12};
    return true;
}

bool x86_derive_go_row(struct x86_code *code, struct code_range function, uint64_t address,
                       bool is_call, struct cfi_row *row)
{
    if (!is_call && describe_vfork(code->callees.binary->image, address, row))
        return true;
    struct x86_scope scope = scope_of(code, function);
    struct x86_frame frame;
    if (x86_frame_by_returns(&scope, address + is_call, is_call, &frame) <= X86_PAST_CALLS &&
        describe_frame(code, &frame, row))
        return true;
    /* A callee in Go preserves no register but the stack pointer. */
    return x86_frame_by_entry(&scope, function.start, address + is_call, is_call, &frame) &&
           (!is_call || frame.cfa.origin == RSP) && describe_frame(code, &frame, row);
}

/* By alloca() or to align it, which the search may not meet on its first way to a site. */
static bool computes_stack_pointer(const struct image *image, struct code_range function)
{
    struct x86_instruction next;
    for (uint64_t at = function.start; at < function.end; at += next.length)
        if (!x86_decode_at(image, at, &next) || (next.clobbered >> RSP & 1))
            return true;
    return false;
}

uint32_t x86_frame_size(struct x86_code *code, struct code_range function, uint64_t address,
                        bool is_call)
{
    if (function.end - function.start > MAX_FUNCTION_SIZE ||
        computes_stack_pointer(code->callees.binary->image, function))
        return 0;
    struct x86_scope scope = scope_of(code, function);
    struct x86_frame frame;
    return x86_frame_by_entry(&scope, function.start, address + is_call, is_call, &frame)
               ? frame.size
               : 0;
}
