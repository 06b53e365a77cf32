#include "report/process_tree.h"

static uint32_t last_title(const struct process_tree *tree, int32_t pid)
{
    return map_get(&tree->last_title_by_pid, (uint32_t)pid);
}

static uint32_t last_process(const struct process_tree *tree, int32_t pid)
{
    uint32_t title = last_title(tree, pid);
    return title ? tree->titles.items[title].process : 0;
}

static void add_title(struct process_tree *tree, uint32_t process, uint64_t time_ns, string_id text)
{
    struct tree_process *owner = &tree->processes.items[process];
    owner->last_title = MAX(tree->titles.count, 1);
    *vector_at(&tree->titles, owner->last_title) =
        (struct process_title){.time_ns = time_ns,
                               .process = process,
                               .previous = last_title(tree, owner->pid),
                               .text = text};
    map_set(&tree->last_title_by_pid, (uint32_t)owner->pid, owner->last_title);
}

static uint32_t add_process(struct process_tree *tree, struct tree_process process)
{
    uint32_t id = MAX(tree->processes.count, 1);
    *vector_at(&tree->processes, id) = process;
    return id;
}

static void add_fork(struct process_tree *tree, const struct change *change)
{
    uint32_t parent = last_process(tree, change->parent_pid);
    string_id inherited =
        parent ? tree->titles.items[last_title(tree, change->parent_pid)].text : 0;
    struct tree_process child = {
        .pid = change->pid, .parent_pid = change->parent_pid, .parent = parent};
    add_title(tree, add_process(tree, child), change->time_ns, inherited);
}

static void retitle(struct process_tree *tree, const struct change *change)
{
    uint32_t id = last_process(tree, change->pid)
                      ?: add_process(tree, (struct tree_process){.pid = change->pid});
    struct tree_process *process = &tree->processes.items[id];
    process->parent_pid = process->parent_pid ?: change->parent_pid;
    add_title(tree, id, change->time_ns, change->cmdline);
}

/* A brief process can end before its command line is read. Exec maps the program first. */
static void name_by_program(struct process_tree *tree, const struct change *change)
{
    if (!last_title(tree, change->pid))
        retitle(tree, change);
    struct process_title *title = &tree->titles.items[last_title(tree, change->pid)];
    if (!title->text)
        title->text = tree->profile->modules.items[change->module].path;
}

void process_tree_add_change(struct process_tree *tree, const struct change *change)
{
    if (change->pid <= 0)
        return;
    if (change->kind == CHANGE_FORK)
        add_fork(tree, change);
    else if (change->kind == CHANGE_EXEC || change->kind == CHANGE_TITLE)
        retitle(tree, change);
    else if (change->kind == CHANGE_MAP)
        name_by_program(tree, change);
}

const struct process_title *process_tree_title(struct process_tree *tree,
                                               const struct sample *sample)
{
    const struct thread *thread = &tree->profile->threads.items[sample->thread];
    if (!last_title(tree, thread->pid))
        retitle(tree, &(struct change){.pid = thread->pid});
    /* Changes come up to a flush ahead of their samples. */
    struct process_title *title = &tree->titles.items[last_title(tree, thread->pid)];
    while (title->previous && title->time_ns > sample->time_ns)
        title = &tree->titles.items[title->previous];
    title->text = title->text ?: thread->process_name;
    return title;
}

uint32_t process_tree_parent(const struct process_tree *tree, uint32_t process)
{
    const struct tree_process *child = &tree->processes.items[process];
    return child->parent ?: child->parent_pid > 0 ? last_process(tree, child->parent_pid) : 0;
}

void process_tree_deinit(struct process_tree *tree)
{
    vector_free(&tree->processes);
    vector_free(&tree->titles);
    map_deinit(&tree->last_title_by_pid);
}
