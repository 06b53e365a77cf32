#include "unwind/stop.h"

#include <stddef.h>

static const struct {
    const char *name, *meaning, *remedy;
} stops[STOP_COUNT] = {
    [STOP_ROOT] = {"root", "complete", NULL},
    [STOP_COPY_ENDED] =
        {"copy_ended", "the stack goes on beyond the kernel's copy of it",
         "record with Sonde, as root; perf copies more with --call-graph dwarf,65528"},
    [STOP_NO_MAPPING] = {"no_mapping", "an address lies in no known code",
                         "this module's unwind tables may be wrong"},
    [STOP_NO_UNWIND_INFO] = {"no_unwind_info", "code has neither unwind tables nor a frame pointer",
                             "build it with -fasynchronous-unwind-tables if it is compiled; "
                             "hand-written assembly needs .cfi directives instead"},
    [STOP_BAD_UNWIND_INFO] = {"bad_unwind_info", "the unwind tables do not fit the stack",
                              "correct the .cfi directives of the module's assembly"},
    [STOP_TOO_DEEP] = {"too_deep", "the stack has more frames than the limit", NULL},
    [STOP_OVERLOAD] = {"overload", "the recorder fell behind and shortened the copy",
                       "leave a CPU free for Sonde"},
    [STOP_OUT_OF_SCOPE] = {"out_of_scope", "the process was not chosen for stacks", NULL},
    [STOP_JOINED] = {"joined", "the outer frames are inferred", NULL},
    [STOP_NO_BINARY] = {"no_binary", "the mapped file is missing or is another build",
                        "pass --symfs, with a folder that has the build that was sampled"},
    [STOP_STACK_SWITCH] = {"stack_switch", "the callers are on another stack, which is not copied",
                           NULL},
    [STOP_NO_USER_STACK] = {"no_user_stack", "the thread was inside exec or exit", NULL},
    [STOP_CHAIN_ENDED] = {"chain_ended", "the recorded call chain ends before the outermost frame",
                          "record with --call-graph dwarf"},
    [STOP_NOT_REQUESTED] = {"not_requested", "recorded without stacks", NULL},
    [STOP_UNSUPPORTED_CPU] = {"unsupported_cpu", "there is no unwinder for this architecture",
                              "record with --call-graph fp"},
    [STOP_UNKNOWN] = {"unknown", "the recording does not say", NULL},
    [STOP_NOT_CAUGHT] = {"not_caught", "the kernel gave no sample of the thread as it blocked",
                         "set kernel.perf_event_paranoid to 1, or run as root"},
    [STOP_PROC_TIMEOUT] = {"proc_timeout", "the process's files in /proc did not answer in time",
                           "if it does not hang, raise a config's remote_descriptor_timeout_ms"},
};

const char *stop_name(enum stop stop)
{
    return stops[stop].name;
}

const char *stop_meaning(enum stop stop)
{
    return stops[stop].meaning;
}

const char *stop_remedy(enum stop stop)
{
    return stops[stop].remedy;
}
