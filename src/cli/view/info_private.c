#include "cli/view/info_private.h"

#include "base/text.h"
#include "export/kernel_addresses.h"

#include <linux/perf_event.h>

void private_facts_add_change(void *facts, const struct change *change)
{
    if (change->cmdline)
        (void)row_set_intern(&((struct private_facts *)facts)->cmdlines,
                             (struct process_cmdline){.pid = change->pid, .text = change->cmdline});
}

static void gather_comms(struct strings *comms, const struct profile *profile)
{
    vector_each (thread, &profile->threads) {
        strings_intern(comms, profile_text(profile, thread->process_name));
        strings_intern(comms, profile_text(profile, thread->comm));
    }
}

static void gather_paths(struct strings *paths, const struct profile *profile)
{
    vector_each (module, &profile->modules)
        strings_intern(paths, profile_text(profile, module->path));
}

static bool has_kernel_addresses(const struct profile *profile)
{
    for (frame_id id = 1; id < profile->frames.count; id++)
        if (frame_may_reveal_kernel(profile, id) && profile_address(profile, id))
            return true;
    return false;
}

static bool has_tracepoints(const struct profile *profile)
{
    vector_each (event, &profile->events)
        if (event->type == PERF_TYPE_TRACEPOINT)
            return true;
    return false;
}

static json_t *texts_json(const struct strings *texts)
{
    json_t *list = json_array();
    vector_each (text, &texts->texts)
        json_array_append_new(list, json_text(*text));
    return list;
}

json_t *private_facts_json(const struct private_facts *facts, const struct profile *profile)
{
    json_t *cmdlines = json_array();
    vector_each (cmdline, &facts->cmdlines)
        json_array_append_new(cmdlines, json_pack("{si so}", "pid", cmdline->pid, "cmdline",
                                                  json_text(profile_text(profile, cmdline->text))));
    SCOPED(strings) struct strings comms = {0}, paths = {0};
    gather_comms(&comms, profile);
    gather_paths(&paths, profile);
    return json_pack("{so so so sb}", "cmdlines", cmdlines, "comms", texts_json(&comms), "paths",
                     texts_json(&paths), "kernel_addresses", has_kernel_addresses(profile));
}

static void print_texts(const char *title, const struct strings *texts)
{
    vector_each (text, &texts->texts) {
        OWNED_MEMORY char *clean = text_clean(*text, TEXT_FOR_TERMINAL);
        printf("  %-15s%s\n", text == texts->texts.items ? title : "", clean);
    }
}

void private_facts_print(const struct private_facts *facts, const struct profile *profile)
{
    SCOPED(strings) struct strings cmdlines = {0}, comms = {0}, paths = {0};
    vector_each (cmdline, &facts->cmdlines)
        strings_intern(&cmdlines, profile_text(profile, cmdline->text));
    gather_comms(&comms, profile);
    gather_paths(&paths, profile);
    puts("\nWhoever gets this file can also read:");
    print_texts("Command lines", &cmdlines);
    print_texts("Thread names", &comms);
    print_texts("Modules", &paths);
    printf("  %-15s%s\n", "Functions",
           has_kernel_addresses(profile) ? "their names, and the kernel's run-time addresses"
                                         : "their names");
    if (has_tracepoints(profile))
        printf("  %-15s%s\n", "Fields",
               "those of tracepoints, such as file names and kernel addresses");
}

void private_facts_deinit(struct private_facts *facts)
{
    row_set_free(&facts->cmdlines);
}
