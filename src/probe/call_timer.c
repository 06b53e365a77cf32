#include "probe/call_timer.h"

#include "base/hash.h"
#include "base/text.h"
#include "unwind/arch_table.h"

#include <inttypes.h>

enum {
    /* Abandoned calls stay until their place is used again, which may be never. */
    MAX_OPEN_CALLS = 1 << 18,
    /* Go moves a stack, but keeps its top at a multiple of this. */
    GO_STACK_ALIGNMENT = 2048,
    /* The registers that hold the goroutine. */
    GO_X86_64_G = 14,
    GO_AARCH64_G = 28,
};

/* A return address may be signed in its upper bits. */
#define ADDRESS_MASK ((UINT64_C(1) << 39) - 1)

struct open_call {
    uint64_t start_ns, return_address;
    uint64_t left_ns, left_by; /* when it may have left, or 0; and the function of that jump */
    int32_t pid, tid;
    uint32_t kind;
    bool may_loop;
    struct open_call *outer; /* in Go, a call with the same key */
};

/* What a sample shows of the call that is about to run its first or its last instruction. */
struct sighting {
    uint64_t sp, return_address, goroutine;
};

static const struct arch *native_arch(void)
{
    return arch_of_process(arch_native_machine(), false);
}

void call_timer_ask(struct perf_event_attr *attr)
{
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user = native_arch()->perf_register_mask;
    attr->sample_stack_user = sizeof(uint64_t);
}

static uint64_t key_of(const struct timing_probe *probe, int32_t pid, struct sighting seen)
{
    uint64_t words[] = {map_key(pid, probe->kind), probe->is_go ? seen.goroutine : 0,
                        probe->is_go ? seen.sp % GO_STACK_ALIGNMENT : seen.sp};
    return hash_mix(hash_mix(hash_mix(words[0]) ^ words[1]) ^ words[2]);
}

static struct span text_part(const char *text)
{
    return (struct span){(const uint8_t *)text, strlen(text) + 1};
}

static void emit_span(struct call_timer *timer, const struct open_call *call, uint64_t end_ns)
{
    timer->emit(timer->context,
                &(struct record){.kind = RECORD_SPAN,
                                 .time_ns = end_ns,
                                 .pid = call->pid,
                                 .tid = call->tid,
                                 .span.start_ns = call->start_ns,
                                 .parts[PART_TEXT] = text_part(timer->names[call->kind])});
}

static void remove_call(struct call_timer *timer, uint64_t key)
{
    OWNED_MEMORY struct open_call *call = map_get_pointer(&timer->open_calls, key);
    map_set_pointer(&timer->open_calls, key, call->outer);
    timer->open_count--;
}

/* Nothing came after the jump, so that was its end as far as can be seen. */
static void settle(struct call_timer *timer, const struct open_call *call)
{
    if (!call->left_ns)
        return;
    emit_span(timer, call, call->left_ns);
    vector_at(&timer->gaps, call->kind)->cut_short++;
}

static void enter(struct call_timer *timer, const struct timing_probe *probe,
                  const struct record *sample, struct sighting seen, uint64_t blind_ns)
{
    uint64_t key = key_of(probe, sample->pid, seen);
    struct open_call *call = map_get_pointer(&timer->open_calls, key);
    if (call && call->may_loop && call->return_address == seen.return_address) {
        call->may_loop = false;
        return;
    }
    if (call && !probe->is_go) {
        settle(timer, call);
        vector_at(&timer->gaps, call->kind)->abandoned +=
            !call->left_ns && call->start_ns > blind_ns;
        remove_call(timer, key);
    }
    if (timer->open_count >= MAX_OPEN_CALLS)
        call_timer_forget(timer, -1);
    struct open_call entered = {.start_ns = sample->time_ns,
                                .return_address = seen.return_address,
                                .pid = sample->pid,
                                .tid = sample->tid,
                                .kind = probe->kind,
                                .outer = map_get_pointer(&timer->open_calls, key)};
    map_set_pointer(&timer->open_calls, key, memory_copy(&entered, sizeof entered));
    timer->open_count++;
}

static void go_on(struct call_timer *timer, const struct timing_probe *probe, unsigned signs,
                  const struct record *sample, struct sighting seen, uint64_t blind_ns)
{
    uint64_t key = key_of(probe, sample->pid, seen);
    struct open_call *call = map_get_pointer(&timer->open_calls, key);
    if (!call || call->return_address != seen.return_address)
        return;
    if (call->start_ns <= blind_ns && blind_ns <= sample->time_ns) {
        remove_call(timer, key);
        return;
    }
    /* A handler for exceptions can go on after the call too. And once a call has left, what is
     * seen in another function belongs to a later one. */
    if (signs & CALL_HAS_RETURNED ? !call->left_ns
                                  : call->left_ns && call->left_by != probe->point.function)
        return;
    call->may_loop = signs & CALL_MAY_LOOP;
    call->left_ns = signs & CALL_MAY_LEAVE ? sample->time_ns : 0;
    call->left_by = probe->point.function;
    if (signs & (CALL_RETURNS | CALL_HAS_RETURNED)) {
        emit_span(timer, call, sample->time_ns);
        remove_call(timer, key);
    }
}

void call_timer_take(struct call_timer *timer, const struct timing_probe *probe,
                     const struct record *sample, uint64_t blind_ns)
{
    const struct arch *arch = native_arch();
    struct registers registers = {0};
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &registers);
    struct cursor stack = cursor_over(sample->parts[PART_STACK]);
    struct sighting seen = {.sp = registers.values[arch->sp],
                            .return_address =
                                (arch->lr ? registers.values[arch->lr] : cursor_u64(&stack)) &
                                ADDRESS_MASK,
                            .goroutine = registers.values[arch->lr ? GO_AARCH64_G : GO_X86_64_G]};
    unsigned signs = probe->point.signs, exits = signs & ~(CALL_HAS_RETURNED | CALL_ENTERS);
    if (signs & CALL_HAS_RETURNED) {
        struct sighting before = {.sp = seen.sp - (arch->lr ? 0 : arch->word_size),
                                  .return_address = registers.values[arch->pc] & ADDRESS_MASK,
                                  .goroutine = seen.goroutine};
        go_on(timer, probe, CALL_HAS_RETURNED, sample, before, blind_ns);
    }
    if (signs & CALL_ENTERS)
        enter(timer, probe, sample, seen, blind_ns);
    if (exits)
        go_on(timer, probe, exits, sample, seen, blind_ns);
}

static void close_calls(struct call_timer *timer, int32_t pid, bool settles)
{
    OWNED_VECTOR VECTOR(uint64_t) keys = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&timer->open_calls, &position));)
        if (pid < 0 || ((struct open_call *)map_entry_pointer(entry))->pid == pid)
            vector_push(&keys, entry->key);
    vector_each (key, &keys) {
        for (struct open_call *call; (call = map_get_pointer(&timer->open_calls, *key));) {
            if (settles)
                settle(timer, call);
            remove_call(timer, *key);
        }
    }
}

void call_timer_forget(struct call_timer *timer, int32_t pid)
{
    close_calls(timer, pid, pid >= 0);
}

static void emit_note(struct call_timer *timer, uint32_t kind, uint64_t count, const char *rest)
{
    OWNED_MEMORY char *text = string_format("%" PRIu64 " call%s of %s %s", count,
                                            text_plural(count), timer->names[kind], rest);
    if (count)
        timer->emit(timer->context, &(struct record){.kind = RECORD_NOTE,
                                                     .cpu = -1,
                                                     .note.kind = "spans",
                                                     .parts[PART_TEXT] = text_part(text)});
}

void call_timer_finish(struct call_timer *timer)
{
    close_calls(timer, -1, true);
    for (uint32_t kind = 0; kind < timer->gaps.count; kind++) {
        emit_note(timer, kind, timer->gaps.items[kind].abandoned,
                  "ended by an exception or a longjmp, which gives no span");
        emit_note(timer, kind, timer->gaps.items[kind].cut_short,
                  "ended in a jump to code that has no probes, whose time is left out");
    }
}

void call_timer_deinit(struct call_timer *timer)
{
    close_calls(timer, -1, false);
    map_deinit(&timer->open_calls);
    vector_free(&timer->gaps);
}
