#include "record/deep_watch.h"

#include "base/clock.h"

#include <sys/uio.h>

/* How long a thread is watched after a cut stack. It outlasts the wait of that stack. */
#define WATCH_NS (400 * NS_PER_MS)
/* A stopped or busy recorder does not look. Samples of a longer time without looks stay cut. */
#define LONGEST_DELAY_NS (30 * NS_PER_MS)
/* The same before a thread's first look, which has to wait until the rings are read. */
#define LONGEST_FIRST_LAG_NS (120 * NS_PER_MS)

enum {
    STARTS = 4,
    UNCOUNTED_LOOKS = 32,
    READ_BYTES = 24 * 1024,
    SAVED_REGISTERS_BYTES = 256,
    /* A look is followed by a rest of this many times its CPU time. */
    LEAST_REST = 50,
};

/* Where a look begins: at one of the outermost frames of a cut stack. */
struct start {
    const struct arch *arch;
    struct frame_state state;
    bool is_call;
    bool is_seam; /* the outermost one itself, as there was no other */
};

struct deep_thread {
    uint64_t watched_ns; /* by the clock of samples */
    uint64_t until_ns;   /* monotonic */
    /* A look counts once a sample follows it: a thread that stands still shows nothing new. */
    uint64_t looks;
    uint64_t uncounted_ns[UNCOUNTED_LOOKS];
    struct start starts[STARTS]; /* of the last cut stacks */
    uint64_t cut_count, read_count;
};

void deep_watch_deinit(struct deep_watch *watch)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&watch->threads, &position));)
        free(map_entry_pointer(entry));
    map_deinit(&watch->threads);
    lineage_deinit(&watch->lineage);
    buffer_deinit(&watch->memory);
    vector_free(&watch->levels);
    if (watch->unwound)
        free(watch->unwound->states);
    free(MOVE(watch->unwound));
}

static enum stop unwind_with_states(struct deep_watch *watch, const struct unwind_input *input)
{
    if (!watch->unwound) {
        watch->unwound = NEW(struct unwound);
        watch->unwound->states = memory_new(UNWIND_MOST_FRAMES, sizeof(struct frame_state));
    }
    return unwind(&watch->framer->knowledge->sites, input, watch->unwound);
}

/* Of what was just unwound, from frame @p first on. */
static void add_levels(struct deep_watch *watch, const struct task *task,
                       const struct unwind_input *input, size_t first, uint64_t time_ns)
{
    const struct unwound *unwound = watch->unwound;
    const struct record moment = {.time_ns = time_ns};
    for (size_t i = first; i < unwound->count; i++)
        vector_push(&watch->levels,
                    (struct level){
                        framer_site(watch->framer, unwound->sites[i], task->process, &moment),
                        unwound->states[i].sp,
                        unwind_mark(&watch->framer->knowledge->sites, &input->stack, unwound, i)});
}

static void add_sighting(struct deep_watch *watch, int32_t tid, struct sighting sighting)
{
    sighting.tid = tid;
    sighting.levels = watch->levels.items;
    sighting.count = watch->levels.count;
    lineage_add(&watch->lineage, &sighting);
}

static struct start start_at(const struct deep_watch *watch, const struct arch *arch, size_t index)
{
    const struct unwound *unwound = watch->unwound;
    return (struct start){arch, unwound->states[index],
                          watch->framer->knowledge->sites.all.items[unwound->sites[index]].is_call};
}

static void note_cut(struct deep_watch *watch, struct deep_thread *thread, const struct arch *arch)
{
    /* From the frame before the last, so that the last is read from memory, with its mark. */
    size_t count = watch->unwound->count;
    struct start *start = &thread->starts[thread->cut_count++ % STARTS];
    *start = start_at(watch, arch, count - MIN(count, 2));
    start->is_seam = count == 1;
    thread->until_ns = monotonic_ns() + WATCH_NS;
}

static void note_blind_spell(struct deep_watch *watch, uint64_t start_ns, uint64_t end_ns)
{
    struct blind_spell *oldest = &watch->blind_spells[watch->blind_count++ % BLIND_SPELLS];
    watch->blind_until_ns = MAX(watch->blind_until_ns, oldest->end_ns);
    *oldest = (struct blind_spell){start_ns, end_ns};
}

static bool was_blind(const struct deep_watch *watch, uint64_t time_ns)
{
    for (size_t i = 0; i < BLIND_SPELLS; i++)
        if (watch->blind_spells[i].start_ns <= time_ns && time_ns < watch->blind_spells[i].end_ns)
            return true;
    return time_ns < watch->blind_until_ns || time_ns > watch->round_ns;
}

static void count_looks(struct deep_thread *thread, uint64_t sample_ns)
{
    bool has_followed = false;
    for (size_t i = 0; i < UNCOUNTED_LOOKS; i++)
        if (thread->uncounted_ns[i] && thread->uncounted_ns[i] < sample_ns) {
            thread->uncounted_ns[i] = 0;
            has_followed = true;
        }
    thread->looks += has_followed;
}

struct level deep_watch_add(struct deep_watch *watch, const struct task *task,
                            const struct record *sample, const struct unwind_input *input)
{
    enum stop stop = unwind_with_states(watch, input);
    struct deep_thread *thread = map_get_pointer(&watch->threads, (uint32_t)task->tid);
    if (!watch->unwound->count || (stop != STOP_COPY_ENDED && !thread))
        return (struct level){0};
    if (!thread) {
        thread = NEW(struct deep_thread);
        thread->watched_ns = sample->time_ns;
        uint64_t now = clock_ns(watch->clock);
        if (now > sample->time_ns + LONGEST_FIRST_LAG_NS)
            note_blind_spell(watch, sample->time_ns, now);
        map_set_pointer(&watch->threads, (uint32_t)task->tid, thread);
    }
    count_looks(thread, sample->time_ns);
    if (stop == STOP_COPY_ENDED)
        note_cut(watch, thread, input->arch);
    watch->levels.count = 0;
    add_levels(watch, task, input, 0, sample->time_ns);
    add_sighting(watch, task->tid,
                 (struct sighting){.start_ns = sample->time_ns,
                                   .end_ns = sample->time_ns,
                                   .watched_ns = thread->watched_ns,
                                   .reaches_root = stop == STOP_ROOT});
    return watch->levels.items[watch->levels.count - 1];
}

/* A read ends early where the mapping does. */
static struct stack_copy read_stack(struct deep_watch *watch, int32_t tid, uint64_t start)
{
    vector_reserve(&watch->memory, READ_BYTES);
    ssize_t got = process_vm_readv(tid, &(struct iovec){watch->memory.items, READ_BYTES}, 1,
                                   &(struct iovec){(void *)(uintptr_t)start, READ_BYTES}, 1, 0);
    return (struct stack_copy){start, {watch->memory.items, MAX(got, 0)}};
}

/* Piece by piece, which skips the inside of large frames. True if it reached the root. */
static bool walk_live_stack(struct deep_watch *watch, const struct task *task, struct start start,
                            struct stack_copy piece, uint64_t time_ns)
{
    const struct arch *arch = start.arch;
    watch->levels.count = 0;
    while (piece.bytes.size && watch->levels.count < UNWIND_MOST_FRAMES) {
        struct unwind_input input = {arch, &task->process->maps, .stack = piece, start.is_call};
        registers_set(&input.registers, arch->pc, start.state.pc);
        registers_set(&input.registers, arch->sp, start.state.sp);
        registers_set(&input.registers, arch->fp, start.state.fp);
        enum stop stop = unwind_with_states(watch, &input);
        add_levels(watch, task, &input, !start.is_seam, time_ns);
        if (stop != STOP_COPY_ENDED)
            return stop == STOP_ROOT;
        start = start_at(watch, arch, watch->unwound->count - 1);
        uint64_t wanted = watch->unwound->wanted;
        uint64_t next = MAX(start.state.sp, wanted - MIN(wanted, SAVED_REGISTERS_BYTES));
        if (next <= piece.start)
            return false;
        piece = read_stack(watch, task->tid, next);
    }
    return false;
}

/* The thread runs on meanwhile. Frames that it has left lead nowhere, or show as rivals. */
static void look(struct deep_watch *watch, const struct task *task, struct deep_thread *thread)
{
    struct start start = thread->starts[rand_r(&watch->random) % MIN(thread->cut_count, STARTS)];
    uint64_t start_ns = clock_ns(watch->clock);
    struct stack_copy piece = read_stack(watch, task->tid, start.state.sp);
    if (piece.bytes.size)
        thread->uncounted_ns[thread->read_count++ % UNCOUNTED_LOOKS] = start_ns;
    /* A caller from which the walk cannot go on is a rival all the same. */
    bool reaches_root = walk_live_stack(watch, task, start, piece, start_ns);
    add_sighting(watch, task->tid,
                 (struct sighting){.start_ns = start_ns,
                                   .end_ns = clock_ns(watch->clock),
                                   .watched_ns = thread->watched_ns,
                                   .is_live = true,
                                   .reaches_root = reaches_root});
}

uint64_t deep_watch_step(struct deep_watch *watch)
{
    if (!watch->threads.count) {
        watch->due_ns = 0;
        return UINT64_MAX;
    }
    uint64_t now = monotonic_ns();
    if (now < watch->due_ns)
        return watch->due_ns;
    uint64_t round_ns = clock_ns(watch->clock);
    if (watch->due_ns && round_ns - watch->round_ns > 2 * watch->look_period_ns + LONGEST_DELAY_NS)
        note_blind_spell(watch, watch->round_ns, round_ns);
    watch->round_ns = round_ns;
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    OWNED_VECTOR VECTOR(uint64_t) quiet = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&watch->threads, &position));) {
        struct deep_thread *thread = map_entry_pointer(entry);
        const struct task *task = map_get_pointer(&watch->processes->tasks_by_tid, entry->key);
        if (now > thread->until_ns)
            vector_push(&quiet, entry->key);
        else if (task && !task->exit_ns)
            look(watch, task, thread);
    }
    vector_each (tid, &quiet) {
        free(map_get_pointer(&watch->threads, *tid));
        map_set(&watch->threads, *tid, 0);
    }
    cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    /* A first look is dear only because it decodes rules and loads symbols. */
    uint64_t rest_ns = MIN(cpu_ns, watch->last_cpu_ns) * LEAST_REST;
    watch->last_cpu_ns = cpu_ns;
    /* At random, so as not to fall in step with the program. */
    uint64_t period_ns = MAX(watch->look_period_ns, MIN(rest_ns, NS_PER_SECOND));
    watch->due_ns = now + period_ns / 2 + rand_r(&watch->random) % period_ns;
    return watch->due_ns;
}

bool deep_watch_extend(const struct deep_watch *watch, int32_t tid, struct level level,
                       uint64_t time_ns, frame_list *frames)
{
    const struct deep_thread *thread = map_get_pointer(&watch->threads, (uint32_t)tid);
    return thread && thread->looks >= LINEAGE_ENOUGH_LOOKS && !was_blind(watch, time_ns) &&
           lineage_extend(&watch->lineage, tid, level, time_ns, frames);
}
