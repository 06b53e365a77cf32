"""libsonde-reach, linked and preloaded."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

import guest
from reach_support import build_family, copy_files, modules, reached
from support import BUILD, PROGRAMS, ROOT, TIMEOUT, compile_program, run, sonde

SHARED = BUILD / "libsonde-reach.so"
STATIC = BUILD / "libsonde-reach.a"
SHARED_SOURCES = [path for path in (ROOT / "src/inprocess").glob("*.c")
                  if not path.name.startswith(("sampler", "python", "heap"))]
STATIC_SOURCES = [path for path in SHARED_SOURCES if not re.search("guard|environment", path.name)]
PARTS_OF_LIBC = "ld-", "libpthread", "libdl"
INCLUDES = [f"-I{ROOT}/include", f"-I{ROOT}/src"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("api") / "api", *INCLUDES, "reach_api.c", STATIC)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return build_family(tmp_path_factory.mktemp("family")).parent


def symbols(*arguments):
    return {line.split()[-1] for line in run("nm", *arguments).stdout.splitlines()
            if len(line.split()) == 3 and " A " not in line}


def test_exported_symbols_are_pinned():
    names = "start stop is_enabled snapshot snapshot_free dump error".split()
    guarded = ("prctl syscall sigaltstack sigaction signal __sysv_signal signalfd sigwait "
               "sigwaitinfo sigtimedwait sigpending sigsuspend ppoll __ppoll_chk pselect "
               "epoll_pwait makecontext bsd_signal ssignal sysv_signal sigset sigignore "
               "siginterrupt pthread_create").split()
    assert symbols("-D", "--defined-only", SHARED) == \
        {*guarded, *(f"sonde_reach_{name}@@SONDE_REACH_1" for name in names)}
    assert {name.split("_")[0] for name in symbols("-g", "--defined-only", STATIC)} == {"sonde"}


def test_needs_libc_alone():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", SHARED).stdout)
    assert [name for name in needed if not name.startswith(PARTS_OF_LIBC)] == ["libc.so.6"]


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc",
                                      "i686-linux-gnu-gcc", "musl-gcc"])
def test_builds_for_other_targets(compiler, tmp_path):
    library = compile_program(tmp_path / "reach.so", "-shared", "-fPIC", "-Wall", "-Werror",
                              "-Wl,-z,defs", *INCLUDES, *SHARED_SOURCES, compiler=compiler)
    listing = run("readelf", "-W", "--dyn-syms", library).stdout
    assert "sonde_reach_start" in listing
    assert "__atomic" not in listing, "a call to libatomic may take a lock"


def test_start_snapshot_dump_and_stop(api):
    run(api, "life_cycle")
    assert {"first_work", "second_work"} <= reached(modules("a.reach")["api"])
    assert os.listdir() == ["a.reach"]


def test_signal_is_chosen_refused_and_given_back(api):
    assert "already has a handler" in run(api, "signals").stdout


@pytest.mark.parametrize("check", ["sleepers", "options_of_other_versions"])
def test_inside_the_program(api, check):
    assert run(api, check).stderr == ""


@pytest.mark.parametrize("check", ["main_thread_exits", "forks_while_loader_is_busy",
                                   "exits_in_a_sandbox"])
def test_process_ends_and_dumps(api, check):
    run(api, check)
    assert "second_work" in reached(modules("dumps")["api"])


def test_periodic_dump_is_whole_at_any_moment(api):
    with subprocess.Popen([api, "endless"]) as process:
        try:
            versions, deadline = set(), time.monotonic() + TIMEOUT
            while len(versions) < 4:
                assert process.poll() is None and time.monotonic() < deadline
                versions.update(path.read_bytes() for path in Path("dumps").glob("*.reach"))
                time.sleep(0.002)
        finally:
            process.kill()
    assert len(list(Path("dumps").glob("*.reach"))) == 1
    for version in versions:
        Path("version").write_bytes(version)
        sonde("reach", "merge", "version")
    assert "first_work" in reached(modules("dumps")["api"])


def test_record_follows_threads_forks_execs_and_libraries(family):
    copy_files(family)
    done = sonde("reach", "record", "-o", "a/b", "--", "./family", "plugin_one", "plugin_two",
                 status=7)
    assert done.stdout == "done\n"
    spinners = {"in_main", "in_thread", "in_child", "after_exec", "never_called"}
    by_process = [reached(modules(dump)["family"]) & spinners for dump in Path("a/b").iterdir()]
    assert sorted(map(sorted, by_process)) == [["after_exec"], ["in_child"],
                                               ["in_main", "in_thread"]]
    assert "plugin_two" in reached(modules("a/b")["plugin_two.so"])
    report = sonde("reach", "report", "a/b").stdout
    assert "lower bounds" in report and not re.search("dead|unused|never", report)
    assert "only sampled" in sonde("reach", "order", "a/b").stderr


def test_library_at_a_reused_address_gets_only_its_own_samples(family, tmp_path):
    """The first library does no work, and has an idle function where the second has a busy one."""
    copy_files(family)
    Path("idle.c").write_text('#include "reach_spin.h"\n#include <unistd.h>\nSPINNER(idle)\n'
                              "void plugin_one(long ms) { usleep(ms * 1000); }\n")
    compile_program(tmp_path / "plugin_one.so", "-shared", "-fPIC", f"-I{PROGRAMS}",
                    tmp_path / "idle.c")
    sonde("reach", "record", "--interval", "1", "--", "./family", "plugin_one", "plugin_two",
          status=7, env={**os.environ, "WORK_MS": "120"})
    assert "idle" not in reached(modules("sonde.reach", "--binary", "plugin_one.so").popitem()[1])


def test_program_without_build_id_is_known_by_its_code(tmp_path):
    program = compile_program(tmp_path / "family", "reach_family.c", "-Wl,--build-id=none")
    run("strip", "-o", "shipped", program)
    sonde("reach", "record", "--", "./shipped", status=7, env={**os.environ, "WORK_MS": "50"})
    module = modules("sonde.reach", "--binary", program)["shipped"]
    assert module["build_id"] is None and "in_main" in reached(module)


def test_bad_environment_is_named_and_the_program_runs_on():
    env = {**os.environ, "LD_PRELOAD": str(SHARED), "SONDE_REACH_DIR": "dumps",
           "SONDE_REACH_INTERVAL_US": "soon"}
    done = run("echo", "hello", env=env)
    assert done.stdout == "hello\n" and "SONDE_REACH_INTERVAL_US" in done.stderr


def test_static_program_is_refused_with_the_reason(tmp_path):
    program = compile_program(tmp_path / "calls", "-static", "reach_calls.c")
    assert "statically linked" in sonde("reach", "record", "--", program, status=1).stderr


def test_samples_on_arm_and_aarch64(tmp_path):
    guest.need("aarch64")
    programs = [guest.compile_for(arch, f"api-{arch}", "-static", *INCLUDES, "reach_api.c",
                                  *STATIC_SOURCES) for arch in ("aarch64", "arm")]
    script = "for p in api-*; do ./$p life_cycle && mv a.reach /out/$p.reach || exit; done"
    done = guest.run(script, "aarch64", files=programs)
    for program in programs:
        module = modules(done.out, "--binary", program)[program.name]
        assert {"first_work", "second_work"} <= reached(module)
