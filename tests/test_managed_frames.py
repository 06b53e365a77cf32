"""What is the same for every runtime's frames: views, exports, the daemon, and no access."""

import json
import re
from pathlib import Path

import pytest

from attaching import started
from configs import STACKS
from export_readers import folded_stacks, perfetto_packets, pprof
from recording import ordinary_user
from remote_support import wait_until
from support import IS_ROOT, SONDE, need, read_samples, run, sonde, sonde_json
from test_daemon import daemon, end, files, start

PYTHON = "/usr/bin/python3"
EVAL_LOOP = "_PyEval_EvalFrameDefault"
SOURCE = """import sys, time
def spin():
    total = 0
    for i in range(100000): total += i
def work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: spin()
print(flush=True)
work(float(sys.argv[1]))
"""
SPIN_LINE, LOOP_LINE = 2, 4


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    need(PYTHON)
    path = tmp_path_factory.mktemp("managed") / "app.py"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def recording(script):
    path = script.with_name("app.data")
    sonde("record", "-o", path, PYTHON, "-S", script, 0.2)
    return path


def export(recording, name, *options):
    sonde("export", "-f", name, "-i", recording, "-o", "out", *options)
    return Path("out")


def has_python(samples):
    return any(frame["runtime"] == "python" for sample in samples for frame in sample["frames"])


def test_the_interpreter_shows_only_when_asked_for(recording):
    def under_spin(*options):
        stacks = folded_stacks(export(recording, "folded", *options))
        return {stack: count for stack, count in stacks.items() if "spin" in stack}

    plain, native = under_spin(), under_spin("--native")
    assert sum(plain.values()) == sum(native.values()) > 20
    assert not any(EVAL_LOOP in stack for stack in plain)
    assert all(EVAL_LOOP in stack for stack in native)
    assert not [spot for spot in sonde_json("info", recording)["blind"]
                if spot["kind"] == "interpreter"]


def test_no_runtimes(script):
    sonde("record", "--no-runtimes", PYTHON, "-S", script, 0.1)
    assert not has_python(read_samples("sonde.data"))
    assert "interpreter" in [spot["kind"] for spot in sonde_json("info")["blind"]]


def test_pprof_and_perfetto_have_each_frames_line(recording, script):
    assert f"spin {script}:{LOOP_LINE}" in pprof(export(recording, "pprof"), "-raw")
    interned = [entry for packet in perfetto_packets(export(recording, "perfetto"))
                for entry in packet["interned"]]
    source, = (path["iid"] for entry in interned for path in entry["source_paths"]
               if path["text"] == [bytes(script)])
    assert any((frame["source"], frame["line"]) == (source, [LOOP_LINE])
               for entry in interned for frame in entry["frames"])


def test_firefox_and_speedscope_have_each_functions_line(recording, script):
    frames = json.loads(export(recording, "speedscope").read_bytes())["shared"]["frames"]
    assert {"name": "spin", "file": str(script), "line": SPIN_LINE} in frames
    thread, = json.loads(export(recording, "firefox").read_bytes())["threads"]
    strings, functions = thread["stringArray"], thread["funcTable"]
    row = functions["name"].index(strings.index("spin"))
    assert strings[functions["fileName"][row]] == str(script)
    assert functions["lineNumber"][row] == SPIN_LINE


def test_perf_reads_the_names(recording):
    need("perf")
    assert re.search(r"\bspin\b.*\n.*\bwork\b",
                     run("perf", "script", "-i", export(recording, "perf")).stdout)


def test_a_runtime_has_one_colour(recording):
    assert ">Python<" in export(recording, "svg").read_text()


def test_top(script):
    shown = sonde("top", "--stdio", "-E", 100, PYTHON, "-S", script, 0.2).stdout
    assert re.search(r"app\.py +spin|spin +app\.py", shown)


def test_the_daemon_through_a_clearing_of_its_binaries(script):
    settings = f"""timebase {{ counter: SW_CPU_CLOCK frequency: 500 }} {STACKS}
                   unwind_state_clear_period_ms: 100"""
    with daemon() as child, started(PYTHON, "-S", script, 600) as target:
        start("python", target, "--rotate", "0.2", settings=settings)
        wait_until(lambda: any(frame["symbol"] == "spin" and frame["runtime"] == "python"
                               for path in files("python")[1:] for sample in read_samples(path)
                               for frame in sample["frames"]), "a Python frame in a later file")
        end(child)


@pytest.mark.skipif(not IS_ROOT, reason="namespaces take root")
def test_in_a_container(script):
    need("unshare")
    if run("unshare", "-pfm", "true", status=None).returncode:
        pytest.skip("namespaces are forbidden here")
    sonde("record", "unshare", "-pfm", "--mount-proc", PYTHON, "-S", script, 0.5)
    assert any(frame["symbol"] == "spin" for sample in read_samples("sonde.data")
               for frame in sample["frames"])


@pytest.mark.skipif(not IS_ROOT, reason="only root can sample a process that it may not trace")
def test_memory_that_may_not_be_read(script):
    need("setpriv")
    with ordinary_user(script) as (_, options), \
            started(PYTHON, "-S", script.name, 600, **options) as target:
        for _ in range(20):
            said = run("setpriv", "--bounding-set", "-sys_ptrace", SONDE, "record", "-p",
                       target.pid, "--duration", 0.3).stderr
            if read_samples("sonde.data"):
                break
    assert "a Python process has only native frames" in said and "CAP_SYS_PTRACE" in said
    assert not has_python(read_samples("sonde.data"))
