#include "runtime/runtimes.h"

#include <fnmatch.h>
#include <string.h>

#define UNREAD_NODE_REMEDY                                                                         \
    "let Sonde read Node 18, 20, 22 or 24, as a recording with stack copies does by default; or "  \
    "run node with --perf-basic-prof --interpreted-frames-native-stack"

#define UNREAD_ART_REMEDY "let Sonde read ART, as a recording with stack copies does by default"
#define UNDESCRIBED_ART_REMEDY                                                                     \
    "run 'setprop debug.generate-debug-info true' and 'cmd package compile -f -m speed PACKAGE' "  \
    "on the device, and start the app again"

enum { MAX_PATTERN_BYTES = 64 };

static const struct runtime runtimes[RUNTIME_COUNT] = {
    [RUNTIME_UNKNOWN] =
        {
            .names_remedy = "have its compiler write a perf map or a jitdump",
            .stacks_remedy = "this code is made at run time; have its compiler keep frame pointers",
        },
    [RUNTIME_PYTHON] =
        {
            .name = "python",
            .title = "Python",
            .libraries = "libpython[23]*",
            .programs = "python python[23]*",
            .symbols = "_Py[A-Z]* _Py_* PyEval_* PyObject_*",
            .script_symbols = "py::*",
            .interpreter_remedy = "let Sonde read CPython 3.9 to 3.14, as a recording with stack "
                                  "copies does by default; or run 3.12 or later with -X perf",
            .doubt_remedy = "launch Python itself from Sonde, with the default event and rate: its "
                            "samples in user space are then exact",
            .stacks_remedy = "let Sonde read it; otherwise -X perf keeps callers only in a Python "
                             "that was built with -fno-omit-frame-pointer",
        },
    [RUNTIME_V8] =
        {
            .name = "v8",
            .title = "Node",
            .libraries = "libnode.so* libv8.so*",
            .programs = "node nodejs",
            .symbols = "Builtins_* _ZN2v88internal*",
            .interpreter_symbols = "Builtins_*Handler Builtins_Interpreter*",
            .script_symbols = "JS:~* Interpreted*:*",
            .interpreter_remedy = UNREAD_NODE_REMEDY,
            .names_remedy = UNREAD_NODE_REMEDY,
        },
    [RUNTIME_JVM] =
        {
            .name = "jvm",
            .title = "Java",
            .libraries = "libjvm.so",
            .programs = "java",
            .interpreter_symbols = "Interpreter",
            .interpreter_remedy =
                "let 'sonde record' read the JVM, which needs no flag; a perf map "
                "names only compiled methods",
            .names_remedy =
                "let 'sonde record' read the JVM, which needs no flag; where it cannot, "
                "run java 17 or later with -XX:+UnlockDiagnosticVMOptions "
                "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer",
            .stacks_remedy = "let 'sonde record' read the JVM, or run java with "
                             "-XX:+PreserveFramePointer",
            .doubt_remedy =
                "record for longer: they are of code that was first met just as the JVM "
                "freed some, or as it exited",
            .inexact_cause = "are inlined at the next safepoint, and may not be at the sample",
            .inexact_remedy = "run java with -XX:+UnlockDiagnosticVMOptions "
                              "-XX:+DebugNonSafepoints; --no-inline leaves them out",
        },
    [RUNTIME_RUBY] =
        {
            .name = "ruby",
            .title = "Ruby",
            .libraries = "libruby*",
            .programs = "ruby ruby[0-9]*",
            .symbols = "rb_vm_* vm_exec_core ruby_run_node",
            .interpreter_remedy = "use a profiler for Ruby, such as the gem stackprof",
            .names_remedy = "run Ruby 3.3 or later with --yjit-perf",
            .stacks_remedy = "run Ruby 3.3 or later with --yjit-perf",
        },
    [RUNTIME_PERL] =
        {
            .name = "perl",
            .title = "Perl",
            .libraries = "libperl*",
            .programs = "perl perl5*",
            .symbols = "Perl_*",
            .interpreter_remedy = "use a profiler for Perl, such as 'perl -d:NYTProf'",
        },
    [RUNTIME_PHP] =
        {
            .name = "php",
            .title = "PHP",
            .libraries = "libphp*",
            .programs = "php php[0-9-]*",
            .symbols = "execute_ex zend_execute* ZEND_*_HANDLER",
            .interpreter_remedy = "use a profiler for PHP, such as the extension Excimer",
            .names_remedy = "run php with -d opcache.jit_debug=16, which writes a perf map",
            .stacks_remedy = "PHP's JIT keeps no frame pointer; for whole stacks, run php with "
                             "-d opcache.jit=off",
        },
    [RUNTIME_LUAJIT] =
        {
            .name = "luajit",
            .title = "LuaJIT",
            /* Stripped and in its JIT's code, its program has no function on any stack. */
            .libraries = "libluajit* luajit luajit-[0-9]*",
            .programs = "luajit*",
            .symbols = "lj_BC_* lj_vm_* luaJIT_*",
            .interpreter_remedy = "use its own profiler: 'luajit -jp'",
            .names_remedy = "use its own profiler, 'luajit -jp', or build it with "
                            "-DLUAJIT_USE_PERFTOOLS for a perf map",
            .stacks_remedy = "LuaJIT's traces keep no frame pointer; for whole stacks, run luajit "
                             "with -joff",
        },
    [RUNTIME_ART] =
        {
            .name = "art",
            .title = "ART",
            .libraries = "libart.so* libartd.so*",
            .interpreter_symbols =
                "nterp_* Nterp* ExecuteNterp* mterp_* Mterp* ExecuteMterp* _ZN3art11interpreter*",
            .interpreter_remedy = UNREAD_ART_REMEDY,
            .names_remedy = UNREAD_ART_REMEDY,
            .stacks_remedy = UNREAD_ART_REMEDY "; if it did, " UNDESCRIBED_ART_REMEDY,
            .doubt_remedy = "record for longer; if the share stays, " UNDESCRIBED_ART_REMEDY,
        },
};

const struct runtime *runtime_get(enum runtime_id id)
{
    return &runtimes[(unsigned)id < RUNTIME_COUNT ? id : RUNTIME_UNKNOWN];
}

bool runtime_matches(const char *patterns, const char *name)
{
    for (const char *at = patterns; at && *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        /* Nearly all names are ruled out by the start that the pattern spells. */
        if (length < MAX_PATTERN_BYTES && *at == *name &&
            strncmp(at, name, strcspn(at, " *[")) == 0) {
            char pattern[MAX_PATTERN_BYTES] = "";
            memcpy(pattern, at, length);
            if (fnmatch(pattern, name, 0) == 0)
                return true;
        }
        at += length;
    }
    return false;
}
