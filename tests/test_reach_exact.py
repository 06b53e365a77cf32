"""sonde reach record --exact, and the order files that come of it."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import guest
from reach_support import build_family, copy_files, modules, order, reached
from support import SONDE, compile_program, need, run, sonde

QUICK = {**os.environ, "WORK_MS": "1"}
IN_ORDER = ["main", "gamma_", "alpha", "cloned", "beta"]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("calls") / "calls", "-g", "-ffunction-sections",
                           "reach_calls.c")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return build_family(tmp_path_factory.mktemp("family")).parent


def record(*command, options=(), status=3, **more):
    return sonde("reach", "record", "--exact", "-o", "dumps", *options, "--", *command,
                 status=status, **more)


def steps(names):
    """The functions of reach_calls.c that are made to be called or not, without clone suffixes."""
    stems = [name.split(".")[0] for name in names]
    return [stem for stem in stems if stem in [*IN_ORDER, "delta", "unused_one", "unused_two"]]


def layout(program):
    lines = [line.split() for line in run("nm", "-n", program).stdout.splitlines()]
    return [words[2] for words in lines if len(words) == 3 and words[1] in "tT"]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-no-pie"]), ("gcc", ["-static"]), ("clang", ["-fuse-ld=lld"]),
    ("gcc", ["-Os", "-Wl,--build-id=none"]), ("i686-linux-gnu-gcc", ["-static"])])
def test_first_calls_in_order(compiler, flags, tmp_path):
    program = compile_program(tmp_path / "calls", "reach_calls.c", *flags, compiler=compiler)
    try:
        alone = run(program, status=3)
    except OSError:
        pytest.skip("this kernel does not run 32-bit programs")
    before = program.read_bytes()
    assert record(program).stdout == alone.stdout == "6 12345\n"
    assert steps(order("dumps")) == IN_ORDER
    assert program.read_bytes() == before


def test_agrees_with_callgrind(calls):
    need("valgrind")
    run("valgrind", "--tool=callgrind", "--callgrind-out-file=seen", "--show-below-main=yes", calls,
        "race", status=3)
    named = re.findall(r"^c?fn=\(\d+\) ([\w.]+)", Path("seen").read_text(), re.MULTILINE)
    seen = set(named) & set(layout(calls))
    record(calls, "race")
    assert len(seen) > 35 and seen <= set(order("dumps"))


def test_threads_race_to_the_same_breakpoints(calls):
    for _ in range(5):
        record(calls, "race")
    racers = [name for name in order("dumps") if name.startswith("racer_")]
    assert racers == [f"racer_{letter}{digit}" for letter in "abcd" for digit in range(8)]


def test_threads_forks_and_execs(family):
    copy_files(family)
    assert record("./family", "plugin_one", status=7, env=QUICK).stdout == "done\n"
    found = modules("dumps")
    assert list(found) == ["family"]
    assert {"in_main", "in_thread", "in_child", "after_exec"} <= reached(found["family"])
    assert "never_called" not in reached(found["family"])


def test_libraries_on_request(family):
    copy_files(family)
    command = "./family", "plugin_one", "plugin_two", "plugin_one"
    record(*command, options=["--library", "plugin_t*"], status=7, env=QUICK)
    assert set(modules("dumps")) == {"family", "plugin_two.so"}
    assert record(*command, options=["--libraries"], status=7, env=QUICK).stdout == "done\n"
    found = modules("dumps")
    assert "plugin_one" in reached(found["plugin_one.so"])
    assert "dlclose" in order("dumps", "--binary", found["libc.so.6"]["module"])


def test_exec_from_a_thread_and_through_a_shell(calls):
    done = record("sh", "-c", f"{calls} exec")
    assert "stripped" not in done.stderr
    assert steps(order("dumps")) == ["main", "gamma_", "delta", "beta"]


@pytest.mark.parametrize("mode", ["trap", "stop", "private"])
def test_own_signals_and_undumpable_programs_work(calls, mode):
    assert record(calls, mode).stdout == run(calls, mode, status=3).stdout


def test_a_crash_keeps_its_status_and_its_dump(calls):
    record(calls, "crash", status=128 + signal.SIGSEGV)
    assert steps(order("dumps")) == ["main", "gamma_"]


def test_a_process_that_outlives_the_command_is_set_free(calls):
    with subprocess.Popen([SONDE, "reach", "record", "--exact", "--", calls, "daemon"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.wait() == 3
        assert process.communicate()[0] == "outlived\n"


def test_termination_reaches_the_command_and_loses_nothing(calls):
    with subprocess.Popen([SONDE, "reach", "record", "--exact", "--", calls, "wait"],
                          stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == 0
    assert steps(order("sonde.reach")) == ["main", "gamma_"]


@pytest.mark.parametrize("mode", [[], ["--exact"]])
def test_duration_and_missing_command(calls, mode):
    assert "absent" in sonde("reach", "record", *mode, "--", "./absent", status=127).stderr
    assert not list(Path().rglob("*-*.reach"))
    sonde("reach", "record", *mode, "--duration", "0.1", "--", calls, "wait")


def test_stripped_binary_is_warned_of(calls):
    run("strip", "-o", "stripped", calls)
    assert "is stripped" in record("./stripped").stderr
    Path("dumps").rename("empty")
    record(calls)
    assert "is stripped" in sonde("reach", "order", "dumps", "--binary", "stripped",
                                  status=1).stderr


@pytest.mark.parametrize("linker, flag", [("lld", "--symbol-ordering-file"),
                                          ("gold", "--section-ordering-file")])
def test_linker_follows_the_order_file(calls, linker, flag, tmp_path):
    need(f"ld.{linker}")
    record(calls)
    sonde("reach", "order", "dumps", "--binary", calls, "--format", linker, "-o", "order.txt")
    program = compile_program(tmp_path / "ordered", "-ffunction-sections", "reach_calls.c",
                              f"-fuse-ld={linker}", "-Wl,--fatal-warnings",
                              f"-Wl,{flag},{tmp_path}/order.txt")
    assert " ".join(IN_ORDER) not in " ".join(steps(layout(calls)))
    assert " ".join(IN_ORDER) in " ".join(steps(layout(program)))


def test_aliases_and_clones(calls, tmp_path):
    record(calls)
    names = order("dumps")
    assert abs(names.index("beta") - names.index("beta_alias")) == 1
    assert "cloned.constprop.0" in names and len(set(names)) == len(names)
    other = compile_program(tmp_path / "other", "-O0", "reach_calls.c")
    translated = order("dumps", "--for", other)
    assert "cloned" in translated and set(translated) <= set(layout(other))
    assert steps(translated) == IN_ORDER


def test_what_every_run_calls_comes_first(calls):
    record(calls)
    record(calls, "other")
    expected = ["main", "gamma_", "beta", "alpha", "cloned", "delta"]
    assert steps(order("dumps")) == expected
    sonde("reach", "merge", "dumps", "-o", "merged")
    assert order("merged") == order("merged", "dumps") == order("dumps", "merged") == order("dumps")


def test_source_files_and_growth(calls):
    record(calls, "other")
    record(calls, "other")
    record(calls, "race")
    module = modules("dumps")["calls"]
    first, second, third = (step["functions"] for step in module["growth"])
    assert first == second <= third - 32 and third == module["reached_functions"]

    sizes = {words[3]: int(words[1], 16) for line in run("nm", "-S", calls).stdout.splitlines()
             if len(words := line.split()) == 4}
    source = next(file for file in module["files"] if str(file["file"]).endswith("/reach_calls.c"))
    names = [function["symbol"] for function in module["reached"]
             if function["file"] == source["file"]]
    assert "racer_d7" in names and "_start" not in names
    assert source["reached_functions"] == len(names) < source["functions"]
    assert source["reached_bytes"] == sum(sizes[name] for name in names)
    assert "reach_calls.c" in sonde("reach", "report", "dumps").stdout


def test_builds_are_never_mixed(calls, tmp_path):
    program = tmp_path / "calls"
    run("cp", calls, program)
    record(program, "other")
    compile_program(program, "-O1", "reach_calls.c")
    assert "another build" in sonde("reach", "order", "dumps", status=1).stderr
    assert "another build" in sonde("reach", "order", "dumps", "--binary", program, status=1).stderr
    assert modules("dumps")["calls"]["reached_functions"] is None

    record(program)
    assert "different builds" in sonde("reach", "merge", "dumps").stderr
    assert steps(order("merged.reach")) == IN_ORDER
    assert steps(order("merged.reach", "--binary", calls)) == ["main", "gamma_", "delta", "beta"]


def test_exact_on_aarch64(tmp_path):
    guest.need("aarch64")
    calls = guest.compile_for("aarch64", "calls", "reach_calls.c")
    family = build_family(tmp_path, build=lambda *words: guest.compile_for("aarch64", *words))
    done = guest.run("""
        record() { name=$1; shift; su user -c "sonde reach record --exact -o /out/$name $*"; }
        record plain -- ./calls; echo $?
        record modes -- ./calls private; echo $?
        record modes -- ./calls trap; echo $?
        WORK_MS=1 record family --libraries -- ./family plugin_one; echo $?
        """, "aarch64", files=[calls, family, tmp_path / "plugin_one.so"])
    assert done.stdout.split() == "6 12345 3 3 4 3 done 7".split()
    assert steps(order(done.out / "plain", "--binary", calls)) == IN_ORDER
    assert {"racer_d7", "in_handler"} <= set(order(done.out / "modes", "--binary", calls))
    found = modules(done.out / "family", "--binary", family, "--binary", "plugin_one.so")
    assert {"in_thread", "in_child", "after_exec"} <= reached(found["family"])
    assert "plugin_one" in reached(found["plugin_one.so"])


def test_a_program_with_a_line_break_in_its_name(calls):
    record(shutil.copy(calls, "./two\nlines"), env=QUICK)
    assert steps(order("dumps")) == IN_ORDER
