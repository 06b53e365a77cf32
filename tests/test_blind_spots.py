"""What a recording cannot see is said, with a remedy that cures it."""

import glob
import os
import platform
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from attaching import finish, recorder, running, started
from made_up import mixed, write
from perf_files import perf_record
from recording import ordinary_user
from support import IS_ROOT, compile_program, need, read_samples, run, sonde, sonde_json

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
sees_kernel = pytest.mark.skipif(not IS_ROOT and PARANOID > 1,
                                 reason="samples in the kernel need root, or a paranoid level of 1")


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("costs") / "costs", "costs.c")


def spots(*arguments):
    """By kind, the largest of each."""
    return {spot["kind"]: spot for spot in reversed(sonde_json("info", *arguments)["blind"])}


def record(*arguments):
    """What `record` says, and the blind spots. Both tell of the same."""
    said = sonde("record", *arguments).stderr
    found = spots()
    assert set(re.findall(r"^ +[\d.]+% (\w+_time|children|interpreter|unnamed_code): ", said,
                          re.M)) == set(found)
    return said, found


def symbols():
    return " ".join({frame["symbol"] or "" for each in read_samples("sonde.data", "--no-inline")
                     for frame in each["frames"]})


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))


def record_attached(*options, worker):
    """Until the process `worker` has used a further 0.15 s."""
    with recorder(*options) as recording:
        until = cpu_ticks(worker) + 15
        while cpu_ticks(worker) < until:
            time.sleep(0.02)
        recording.send_signal(signal.SIGINT)
        finish(recording)
    return spots()


def test_an_ordinary_user_is_told_of_time_in_the_kernel(costs):
    if PARANOID != 2:
        pytest.skip("it takes a paranoid level of 2")
    with ordinary_user(costs) as (directory, options):
        said = run("./sonde", "record", "./costs", "kernel", 0.1, **options).stderr
        shutil.copy(directory / "sonde.data", ".")
    assert list(spots()) == ["kernel_time"] and spots()["kernel_time"]["share"] > 80
    for text in said, sonde("report").stdout, sonde("info").stdout:
        # A run may have no sample at all. The line that says so then has the remedy.
        assert "% kernel_time: " in text and text.count("perf_event_paranoid=1") == 1


@sees_kernel
@pytest.mark.parametrize("options, way, kind, remedy", [
    (["-e", "cpu-clock:u", "--repeat", 2], "kernel", "kernel_time", "leave the modifier u off"),
    (["-e", "cpu-clock:k"], "user", "user_time", "leave the modifier k off"),
    (["--engine", "signal"], "kernel", "kernel_time", "without --engine signal"),
    (["--no-inherit"], "child", "children", "without --no-inherit"),
])
def test_an_option_that_hides_time_is_named(costs, options, way, kind, remedy):
    said, found = record(*options, costs, way, 0.08)
    assert found[kind]["share"] > 60 and remedy in found[kind]["remedy"]
    assert "paranoid" not in said
    assert kind not in record(costs, way, 0.08)[1]


def test_runs_and_inputs_add_up(costs):
    sonde("record", "-o", "a", "-e", "cpu-clock:u", "--repeat", 2, costs, "kernel", 0.05)
    sonde("record", "-o", "b", "-e", "cpu-clock:u", costs, "user", 0.1)
    assert spots("a", "b")["kernel_time"]["share"] == pytest.approx(50, abs=15)
    assert "before the filters" in spots("a", "b", "--comm", "none")["kernel_time"]["meaning"]


def test_attached_time_in_the_kernel(costs):
    with running(costs, "kernel", 100) as target:
        found = record_attached("-e", "cpu-clock:u", "-p", target.pid, worker=target.pid)
    assert found["kernel_time"]["share"] > 70 and "blocked_time" not in found


def test_children_that_ran_before_the_attachment(costs):
    with running(costs, "child", 100) as parent:
        child = int(parent.stdout.readline())
        try:
            found = record_attached("-p", parent.pid, worker=child)
            assert list(found) == ["children"]
            assert "children that were not included" in sonde_json("info")["why_empty"]
            for more in found["children"]["remedy"].split("add ")[1].split(", or "):
                cured = record_attached("-p", parent.pid, *more.split(), worker=child)
                assert "children" not in cured
        finally:
            os.kill(child, signal.SIGKILL)
    assert "compute" in symbols()


def test_brief_processes(costs):
    spot = record("-e", "cpu-clock", "-F", 100, costs, "brief", 25)[1]["unsampled_time"]
    assert spot["share"] > 50 and "raise -F" in spot["remedy"]
    assert "unsampled_time" not in record("-e", "cpu-clock", "-F", 4000, costs, "brief", 25)[1]


def test_a_sleeper_is_sent_off_cpu():
    with started("cat", "/proc/self/stat", "-") as target:
        said, found = record("-p", target.pid, "--duration", 0.4)
        assert found["blocked_time"]["share"] > 80
        assert "--off-cpu" in found["blocked_time"]["remedy"]
        for text in said, sonde("report").stdout:
            assert "no samples: the target was idle" in text
        assert not record("--off-cpu", "-p", target.pid, "--duration", 0.1)[1]
    assert read_samples("sonde.data")
    assert "blocked_time" in record("sleep", 0.5)[1]


def test_waiting_for_a_cpu_is_not_blocked_time(costs):
    pin = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with running(*pin, costs, "user", 100):
        assert "blocked_time" not in record(*pin, costs, "user", 0.15)[1]


def test_an_empty_recording_says_why():
    for options, reason in [(["-e", "cs:u"], "cs:u only fires in the kernel"),
                            (["-e", "faults", "-c", 10**9], "did not occur often enough"),
                            (["-e", "cpu-clock", "-F", 1], "the target ")]:
        said = sonde("record", *options, "true").stderr
        why = sonde_json("info")["why_empty"]
        assert reason in why and why in said and why in sonde("report").stdout


def test_the_signal_engine_advises_a_higher_rate_only_where_that_helps(tmp_path):
    static = compile_program(tmp_path / "static", "-static", "costs.c")
    for rate in 100, 10000:
        said = sonde("record", "--engine", "signal", "-F", rate, "sh", "-c",
                     f"exec {static} user 0.03").stderr
        assert "raise -F" not in said
        assert read_samples("sonde.data") or "static programs" in said


def test_a_stripped_program_is_cured_by_symfs(costs):
    run("strip", "-o", "app", costs)
    spot = record("./app", "user", 0.05)[1]["unnamed_code"]
    assert spot["share"] > 50 and "in app" in spot["meaning"] and "--symfs" in spot["remedy"]
    Path("symbols").mkdir()
    shutil.copy(costs, "symbols/app")
    assert "unnamed_code" not in spots("--symfs", "symbols")


def test_nothing_is_said_below_five_percent():
    for count, expected in (49, []), (50, [("interpreter", 5.0)]):
        write("a", mixed({"main;work": 1000 - count, "main;_PyEval_EvalFrameDefault": count}))
        assert [(kind, spot["share"]) for kind, spot in spots("a").items()] == expected


def test_the_hits_of_a_probe_are_no_cpu_time():
    hits = mixed({"main;app|0x1000": 450, "main;_PyEval_EvalFrameDefault": 50}, event="usdt:a:b")
    ticks = mixed({"main;work": 80, "main;app|0x2000": 20})
    for lines in hits + ticks, ticks + hits:
        write("a", lines)
        assert {kind: spot["share"] for kind, spot in spots("a").items()} == {"unnamed_code": 20}
    write("a", hits)
    assert spots("a")["unnamed_code"]["share"] == 90


def test_a_name_alone_makes_no_interpreter(costs):
    shutil.copy(costs, "python3")
    assert "interpreter" not in record("./python3", "user", 0.03)[1]


def test_losses_with_a_period_are_cured_by_a_longer_one():
    """The recorder is stopped while the command takes its faults."""
    def losses(period):
        return sonde("record", "-e", "faults", "-c", period, "-m", 64, "--call-graph", "dwarf,8192",
                     "sh", "-c", "kill -STOP $PPID; /bin/true; /bin/true; kill -CONT $PPID").stderr

    said = losses(1)
    assert "or raise -c" in said and "-F" not in said
    assert ", 0 lost" in losses(100)


def test_breakpoints_are_left_to_perf():
    said = sonde("record", "-e", "mem:0x1000", "true", status=2).stderr
    assert "with perf" in said and "tracefs" not in said
    perf_record("perf.data", "-e", "mem:0x1000", "true")
    assert sonde_json("info", "perf.data")["events"][0]["name"].startswith("mem:")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the assembly is for x86-64")
def test_assembly_is_cured_by_cfi_directives(costs):
    assert "hand-written assembly needs .cfi directives" in record(costs, "assembly")[0]
    assert "no_unwind_info" not in record(compile_program("a", "costs.c", "-DCFI"), "assembly")[0]


UNREAD = "record without --no-runtimes"
PYTHON = "def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)\n" \
    "fibonacci(27)"
NODE = "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }" \
    "fibonacci(34)"
RUBY = "def fibonacci(n) = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2)\nfibonacci(29)\n"
PERL = "sub fibonacci { $_[0] < 2 ? $_[0] : fibonacci($_[0] - 1) + fibonacci($_[0] - 2) }" \
    "fibonacci($ARGV[0])"
PHP = "function fibonacci($n) { return $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2); }" \
    "fibonacci(31);"
# LuaJIT compiles a loop every time, and recursion by chance.
LUA = "function fibonacci(n) local a, b = 0, 1 for i = 1, n do a, b = b, (a + b) % 97 end " \
    "return a end fibonacci(15e6)"
JAVA = "class A { static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + " \
    "fibonacci(n - 2); } public static void main(String[] words) { fibonacci(37); } }"


def remedy_of(kind, title, *command):
    """Only Java is given Java's flags."""
    need(next(word for word in command if not word.startswith("-")))
    said, found = record(*command)
    assert title in found[kind]["meaning"] and ("-XX:" in said) == (title == "Java")
    return found[kind]["remedy"], said


def assert_cured(kind, *command):
    said = sonde("record", *command).stderr
    try:
        assert "fibonacci" in symbols() and f"% {kind}" not in said and kind not in spots()
    finally:
        Path(f"/tmp/perf-{read_samples('sonde.data')[-1]['pid']}.map").unlink(missing_ok=True)
    return said


def need_module(*probe):
    if run(*probe, status=None).returncode:
        pytest.skip(f"'{' '.join(probe)}' fails: see tools/packages/runtimes.txt")


def remedy_as_perf_data(kind):
    """Another tool's file does not say why the runtime was not read."""
    sonde("export", "-o", "perf.data")
    return spots("perf.data")[kind]["remedy"]


def test_python_that_is_not_read():
    command = ["/usr/bin/python3", "-Sc", PYTHON]
    assert remedy_of("interpreter", "Python", "--no-runtimes", *command)[0] == UNREAD
    assert "-X perf" in remedy_as_perf_data("interpreter")
    said = sonde("record", "--call-graph", "fp", *command).stderr
    assert re.findall("remedy: (.*(?:dwarf|Python).*)", said) == ["record with --call-graph dwarf"]
    assert_cured("interpreter", *command)


def test_python_with_a_perf_map():
    found = [path for folder in [*os.get_exec_path(), Path.home() / ".pyenv/versions/*/bin"]
             for path in glob.glob(f"{folder}/python3.1[2-9]") if "shims" not in path]
    if not found:
        pytest.skip("there is no Python 3.12 or later")
    remedy_of("interpreter", "Python", "--no-runtimes", found[0], "-Sc", PYTHON)
    said = assert_cured("interpreter", "--no-runtimes", found[0], "-X", "perf", "-Sc", PYTHON)
    assert "-XX:" not in said


def test_node_that_is_not_read():
    need("node")
    spot = record("--no-runtimes", "node", "-e", NODE)[1]["unnamed_code"]
    assert "Node" in spot["meaning"] and spot["remedy"] == UNREAD
    flags = re.findall(r"--\S+", remedy_as_perf_data("unnamed_code"))
    assert_cured("unnamed_code", "--no-runtimes", "node", *flags, "-e", NODE)


def test_java():
    need("javac")
    Path("A.java").write_text(JAVA)
    run("javac", "-J-XX:TieredStopAtLevel=1", "A.java")
    said, found = record("--no-runtimes", "java", "A")
    assert "Java" in found["unnamed_code"]["meaning"]
    assert said.count(UNREAD) == 1 and "no_unwind_info" in said and "-XX:" not in said
    remedy = remedy_as_perf_data("unnamed_code")
    assert_cured("unnamed_code", "--no-runtimes", "java", *re.findall(r"-XX:\+\w+", remedy), "A")
    stops = sonde_json("info")["stops"]
    assert stops["root"] > 0.8 * sum(stops.values())


def test_ruby():
    assert "stackprof" in remedy_of("interpreter", "Ruby", "ruby", "--disable-gems", "-e", RUBY)[0]
    need_module("ruby", "-rstackprof", "-e", "")
    script = f"p StackProf.run(mode: :cpu) {{ {RUBY} }}"
    assert "fibonacci" in run("ruby", "-rstackprof", "-e", script).stdout


def test_perl():
    assert "-d:NYTProf" in remedy_of("interpreter", "Perl", "perl", "-e", PERL, 25)[0]
    need_module("perl", "-MDevel::NYTProf::Data", "-e", "1")
    run("perl", "-d:NYTProf", "-e", PERL, 10, env={**os.environ, "NYTPROF": "compress=0"})
    assert b"main::fibonacci" in Path("nytprof.out").read_bytes()


def test_php():
    assert "Excimer" in remedy_of("interpreter", "PHP", "php", "-r", PHP)[0]
    need_module("php", "--ri", "excimer")
    script = ("$p = new ExcimerProfiler; $p->setPeriod(0.001); $p->start();" + PHP +
              "$p->stop(); echo $p->getLog()->formatCollapsed();")
    # Excimer now and then crashes PHP as it exits.
    assert "fibonacci" in run("php", "-r", script, status=None).stdout


def test_php_jit():
    Path("a.php").write_text("<?php " + PHP)
    jit = ["php", *(f"-dopcache.{setting}" for setting in [
        "enable_cli=1", "jit_buffer_size=16M", "jit=tracing", "file_update_protection=0"])]
    remedy, said = remedy_of("unnamed_code", "PHP", *jit, "a.php")
    assert "in /dev/zero" in said and "-d opcache.jit=off" in said
    assert_cured("unnamed_code", *jit, "-d", re.search(r"-d ([\w.=]+)", remedy)[1], "a.php")
    assert "/dev/zero" not in sonde("record", *jit, "-d", "opcache.jit=off", "a.php").stderr


def test_luajit():
    remedy, said = remedy_of("unnamed_code", "LuaJIT", "luajit", "-e", LUA)
    assert "luajit -jp" in remedy and "-joff" in said
    assert "fibonacci" in run("luajit", "-jp", "-e", LUA).stdout
    assert "//anon" not in remedy_of("interpreter", "LuaJIT", "luajit", "-joff", "-e",
                                     LUA.replace("15e6", "4e6"))[1]


def test_each_process_gets_the_remedy_of_its_own_runtime():
    need("luajit", "node")
    sonde("record", "--no-runtimes", "sh", "-c", f"luajit -e '{LUA}'; node -e '{NODE}'")
    meanings = [spot["meaning"] for spot in sonde_json("info")["blind"]
                if spot["kind"] == "unnamed_code"]
    assert all(any(title in text for text in meanings) for title in ("LuaJIT", "Node"))


FAULTS_UNREAD = """
import mmap, os, signal, time
os.kill(os.getppid(), signal.SIGSTOP)
while time.process_time() < 0.2:
    mmap.mmap(-1, 1 << 20)[::4096]
os.kill(os.getppid(), signal.SIGCONT)
"""


def test_lost_samples_of_another_event_do_not_stand_for_cpu_time():
    sonde("record", "--no-runtimes", "--call-graph", "fp", "-m", 8, "-e",
          "cpu-clock:u,page-faults/period=1/u", sys.executable, "-S", "-c", FAULTS_UNREAD)
    assert sonde_json("info")["lost"] > 1000 and spots()["kernel_time"]["share"] > 10
