"""CPython's frames, launched and attached. The scenes are in programs/python_scenes.py."""

import glob
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from attaching import finish, need_kernel_samples, recorder, started, wait_for_frames
from recording import IS_ROOT, ordinary_user, record, with_leaf
from runtime_support import prefixes
from support import (BUILD, PROGRAMS, SONDE, compile_program, read_samples, run, sonde,
                     sonde_json, user_symbols)

DEBIAN = Path("/usr/bin/python3")
PYTHONS = [DEBIAN, *(prefix / "bin" / "python" for prefix in prefixes("python"))]
SCENES = PROGRAMS / "python_scenes.py"
WITHOUT_EBPF = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if IS_ROOT else []
TURNS = ["Sides.take_turns", "turns"]


@pytest.fixture(scope="module", params=PYTHONS, ids=lambda path: path.parts[-3])
def python(request):
    return request.param


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("python") / "libcallees.so", "-shared", "-fPIC",
                           "python_callees.c")


def minor_of(python):
    return int(run(python, "-ISc", "import sys; print(sys.version_info.minor)").stdout)


def need_x86_64():
    if os.uname().machine != "x86_64":
        pytest.skip("the program's system calls are written for x86-64")


def scene(python, library, *words):
    return [python, "-S", SCENES, library, *words]


def attach(*command):
    """The target ends only once the recorder has, which then has had its memory to read."""
    with started(*command) as target, \
            recorder("-e", "cpu-clock:u", "-p", target.pid) as recording:
        print(file=target.stdin, flush=True)
        assert target.stdout.readline()
        recording.send_signal(signal.SIGINT)
        finish(recording)
    return read_samples("sonde.data", "--no-inline")


def python_frames(sample):
    return [frame for frame in sample["frames"] if frame["runtime"] == "python"]


def names(sample):
    """Before 3.11 a name has no class."""
    return ["Sides.take_turns" if frame["symbol"] == "take_turns" else frame["symbol"]
            for frame in python_frames(sample)]


def by_callee(samples):
    """The samples in each work_of_NAME itself, by the name."""
    found = {}
    for sample in samples:
        leaf = sample["frames"][0]["symbol"] if sample["frames"] else None
        if leaf and leaf.startswith("work_of_"):
            found.setdefault(leaf.removeprefix("work_of_"), []).append(sample)
    return found


def line_with(text):
    return 1 + next(index for index, line in enumerate(SCENES.read_text().splitlines())
                    if text in line)


def chain_of(side):
    return [*["relay"] * side.startswith("far_"), side, *TURNS]


def assert_exact_turns(samples, least=20):
    sides = by_callee(samples)
    assert sum(map(len, sides.values())) >= least
    for side, found in sides.items():
        for sample in found:
            assert names(sample)[:len(chain_of(side))] == chain_of(side)
            assert sample["stop"] == "root"
            assert not any(frame.get("inexact") for frame in python_frames(sample))
    return sides


def test_launched_callers_that_take_turns(python, library):
    samples = record(*scene(python, library, "turns", 0.4))
    sides = assert_exact_turns(samples, least=150)
    assert len(sides) == 4
    for sample in sides["far_left"]:
        assert [(frame["file"], frame["module"], frame["line"])
                for frame in python_frames(sample)[:3]] == [
            (str(SCENES), str(SCENES), line_with(text))
            for text in ["    work(100)", "relay(library.work_of_far_left)", "      far_left()"]]
    assert python_frames(sides["left"][0])[1]["symbol"] == \
        ("Sides.take_turns" if minor_of(python) >= 11 else "take_turns")
    # Neither the kernel's samples nor the sampler's count twice.
    spent = sum(sample["period"] for sample in samples if "turns" in names(sample))
    assert 0.25e9 < spent < 0.55e9
    assert sonde_json("info")["properties"]["engine"] == "perf"

    shown = {frame["symbol"] for sample in samples if python_frames(sample)
             for frame in sample["frames"]}
    assert "_PyEval_EvalFrameDefault" not in shown and "ffi_call" in shown
    for sample in by_callee(read_samples("sonde.data", "--native", "--no-inline"))["left"]:
        symbols = [frame["symbol"] or "" for frame in sample["frames"]]
        assert "_PyEval_EvalFrameDefault" in " ".join(symbols[:symbols.index("left")])


def test_attached(python, library):
    samples = attach(*scene(python, library, "attached", 0.4, 0.5))
    sides = by_callee(samples)
    assert len(sides) == 4
    for side, found in sides.items():
        other = side.replace("left", "right") if "left" in side else side.replace("right", "left")
        innermost = Counter(names(sample)[0] for sample in found)
        assert set(innermost) <= {chain_of(side)[0], None}
        assert innermost[None] < 0.5 * len(found)
        wrong = [frame for sample in found for frame in python_frames(sample)
                 if frame["symbol"] == other]
        assert all(frame.get("inexact") for frame in wrong) and len(wrong) < 0.5 * len(found)
    lines = Counter(python_frames(sample)[0]["line"] for sample in sides["left"])
    assert lines.most_common(1)[0][0] == line_with("work_of_left(100)")
    callers = Counter(name for sample in samples if names(sample)[:1] == ["count"]
                      for name in names(sample))
    assert callers["count"] > 200
    assert callers["most"] + callers["least"] > 0.5 * callers["count"]
    assert callers["most"] > 0.3 * (callers["most"] + callers["least"])


def test_threads_generators_coroutines_and_children(python, library):
    found = by_callee(record(*scene(python, library, "family")))
    outer = {"in_thread": "run", "in_generator": "delegate", "in_coroutine": "task",
             "in_fork": "family", "in_pool": "run", "in_subprocess": "<module>"}
    assert set(found) == set(outer)
    for name, samples in found.items():
        for sample in samples:
            assert names(sample)[0] == name and names(sample)[1].endswith(outer[name])
            assert None not in names(sample)
            assert not any(frame.get("inexact") for frame in python_frames(sample))


def test_code_that_is_made_and_freed(python, library):
    found = by_callee(record(*scene(python, library, "made")))
    assert {side: {names(sample)[0] for sample in samples} for side, samples in found.items()} == \
        {"left": {"l_ĉu_名"}, "right": {"r_ĉu_名"}}


@pytest.mark.parametrize("depth", [500, 1500])
def test_deep_recursion(python, library, depth):
    for sample in by_callee(record(*scene(python, library, "deep", depth)))["left"]:
        if depth == 500:
            assert names(sample) == [*chain_of("left"), *["descend"] * 501, "deep", "<module>"]
        else:
            assert set(names(sample)[3:1000]) == {"descend"} and None in names(sample)


def test_signal_engine(python, library):
    assert_exact_turns(record(*scene(python, library, "turns", 0.12),
                              options=["--engine", "signal"]), least=5)


def test_samples_in_the_kernel_have_both_kinds_of_frame(python, library):
    need_kernel_samples()
    callers = Counter()
    for sample in record(*scene(python, library, "in_kernel")):
        symbols = " ".join(frame["symbol"] or "" for frame in sample["frames"] if frame["kernel"])
        if "in_kernel" in names(sample) and "vfs_read" in symbols:
            callers["zeros_right" if "pread" in symbols else "zeros_left", names(sample)[0]] += 1
    assert all(named in (true, None) for true, named in callers)
    assert callers["zeros_left", "zeros_left"] > 10 and callers["zeros_right", "zeros_right"] > 10


def test_an_ordinary_user_on_and_off_the_cpu(library):
    with ordinary_user(library, SCENES, BUILD / "libsonde-sampler.so") as (folder, options):
        command = [DEBIAN, "-S", SCENES.name, folder / library.name]
        run("./sonde", "record", "--", *command, "turns", 0.1, **options)
        assert_exact_turns(read_samples(folder / "sonde.data", "--no-inline"))
        run("./sonde", "record", "--off-cpu", "--", *command, "naps", **options)
        waits = Counter(tuple(names(sample)[:2])
                        for sample in read_samples(folder / "sonde.data", "-e", "off-cpu"))
    assert waits["nap", "naps"] and not any(chain[:1] == ("naps",) for chain in waits)


def test_another_event_is_read_from_outside(python, library):
    samples = record(*scene(python, library, "long_turns", 0.25),
                     options=["-e", "cpu-clock:u,faults:u"])
    innermost = Counter(names(sample)[0] for sample in by_callee(samples)["right"])
    assert set(innermost) - {None} == {"right"}


@pytest.mark.parametrize("way", ["script", "env", "shell", "shim", "file", "make", "system"])
def test_ways_to_start_it(library, way):
    words = [library, "turns", 0.03]
    line = " ".join(map(str, ["./tool", *words]))
    Path("tool").write_text(f"#!/usr/bin/env -S {DEBIAN} -S\n{SCENES.read_text()}")
    Path("shim").write_text('#!/bin/bash\nexec timeout 100 ./tool "$@"\n')
    Path("steps").write_text(f"# {' '.join(map(str, range(100)))}\n{line}\n")
    Path("Makefile").write_text("all:\n\t@true; sh steps.sh\n")
    shutil.copy("steps", "steps.sh")
    os.chmod("tool", 0o755)
    os.chmod("shim", 0o755)
    command = {"script": ["./tool", *words], "env": ["env", "-i", DEBIAN, "-S", SCENES, *words],
               "shell": ["sh", "-c", f"true && {line}; true"], "shim": ["./shim", *words],
               "file": ["sh", "steps"], "make": ["make"],
               "system": [DEBIAN, "-Sc", f"import os; os.system({line!r})"]}[way]
    assert_exact_turns(record(*command), least=5)


def test_other_commands_get_no_library():
    Path("Makefile").write_text("all:\n\t@cat /proc/$$PPID/maps\n")
    Path("mixed").write_text("all:\n\t@cat /proc/self/maps; env\nother:\n\tpython3\n")
    for command in (["cat", "/proc/self/maps"], ["sh", "-c", "cat /proc/$$/maps; true"], ["make"],
                    ["make", "-f", "mixed"]):
        shown = sonde("record", "--", *command).stdout
        assert "libc.so" in shown and "libsonde" not in shown and "_SAMPLER" not in shown
    show = "print(open('/proc/self/maps').read())"
    assert "libsonde" in sonde("record", "--", DEBIAN, "-Sc", show).stdout
    assert "libsonde" not in sonde("record", "--no-runtimes", "--", DEBIAN, "-Sc", show).stdout
    child = "import os; os.execv('/bin/cat', ['cat', '/proc/self/maps'])"
    assert "libsonde" not in sonde("record", "--", DEBIAN, "-Sc", child).stdout


@pytest.fixture(scope="module")
def habits(tmp_path_factory, library):
    folder = tmp_path_factory.mktemp("habits")
    (folder / "child.c").write_text(
        "#include <stdio.h>\nextern char **environ;\n"
        "int main() { for (; *environ; environ++) puts(*environ); }\n")
    # By their names they would be taken for launchers.
    children = [compile_program(folder / name, folder / "child.c", flag)
                for name, flag in [("env", "-fsanitize=address"), ("sh", "-static")]]
    return scene(DEBIAN, library, "habits", *children, "/usr/bin/env")


@pytest.mark.parametrize("prefix", [[], WITHOUT_EBPF], ids=["as it is", "without eBPF"])
def test_the_program_notices_nothing(habits, prefix):
    alone = run(*habits)
    recorded = run(*prefix, SONDE, "record", "--", *habits)
    assert recorded.stdout == alone.stdout and "interrupted 0\n" in alone.stdout
    assert "ld.so" not in recorded.stderr
    # Once its handler is gone, the kernel's samples take over.
    assert len(by_callee(read_samples("sonde.data", "--no-inline"))["in_thread"]) > 10


def test_a_sample_calls_no_preloaded_clock(library):
    clock = compile_program(Path("libclock.so").resolve(), "-shared", "-fPIC", "false_clock.c")
    assert_exact_turns(record("env", f"LD_PRELOAD={clock}", *scene(DEBIAN, library, "turns", 0.03)),
                       least=5)


def test_a_small_address_space_is_left_to_the_program():
    line = f"ulimit -v {200 << 10}; {DEBIAN} -Sc 'print(len(bytes(150 << 20)) >> 20)'"
    assert sonde("record", "--", "sh", "-c", line).stdout == "150\n"


def test_a_shell_command_that_looks_like_an_option():
    command = DEBIAN, "-Sc", "import os; print(os.system('-x'))"
    assert sonde("record", "--", *command).stdout == run(*command).stdout


def test_a_sandbox_ends_the_capture_and_not_the_program():
    """Strict mode kills for any call but read, write, exit and the return from a handler."""
    done = sonde("record", "--", DEBIAN, "-Sc", """if True:
        import ctypes, os
        libc = ctypes.PyDLL(None)
        write, call = libc.write, libc.syscall
        sys_exit = 60 if os.uname().machine == "x86_64" else 93
        def sandboxed():
            for _ in range(3_000_000): pass
        libc.prctl(22, 1, 0, 0, 0)
        sandboxed()
        write(1, b"alive", 5)
        call(sys_exit, 0)""")
    assert done.stdout == "alive"


@pytest.mark.skipif(not IS_ROOT, reason="only root can become another user")
@pytest.mark.parametrize("call, shares", [("setuid(1)", False), ("setreuid(1, 1)", False),
                                          ("setresuid(1, 1, 1)", False), ("seteuid(1)", True),
                                          ("setuid(0)", True)])
def test_a_fork_that_gives_up_root_cannot_read_its_parents_stacks(call, shares):
    done = sonde("record", "--", DEBIAN, "-Sc", f"""if True:
        import os, subprocess
        def work():
            for _ in range(3_000_000): pass
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        else:
            os.{call}
        work()
        subprocess.run(["true"], check=True)
        print(" rw-s " in open("/proc/self/maps").read(), os.getpid(), flush=True)""")
    (child_shares, child), (parent_shares, parent) = map(str.split, done.stdout.splitlines())
    assert (child_shares, parent_shares) == (str(shares), "True")
    assert not sonde_json("info")["lost"]
    assert {int(child), int(parent)} <= {sample["pid"] for sample in read_samples("sonde.data")}


@pytest.mark.parametrize("way, name", [
    ("prctl", "without_handlers"), ("syscall", "without_handlers"),
    ("instruction", "with_handlers"), ("instruction", "without_tracing")])
def test_a_filter_behind_libcs_back(python, library, way, name):
    need_x86_64()
    command = scene(python, library, "sandboxed", way, name)
    done = run(*WITHOUT_EBPF, SONDE, "record", "--", *command)
    samples = read_samples("sonde.data", "--no-inline")
    assert done.stdout == "alive" and by_callee(samples)
    if name == "with_handlers":
        assert_exact_turns(samples, least=5)


@pytest.mark.parametrize("change", ["reset", "child"])
def test_the_kernels_clock_rests_and_wakes(library, change):
    with started(*WITHOUT_EBPF, SONDE, "record", "-e", "cpu-clock:u", "--",
                 *scene(DEBIAN, library, "after_a_rest", change)) as recording:
        wait_for_frames("take_turns", 140)
        print(file=recording.stdin, flush=True)
        wait_for_frames("work_of_in_thread" if change == "reset" else os.path.realpath("/bin/sh"))
        finish(recording)
    # A clock that runs finds the sampler gone after 16 samples, and the watchdog after 62.
    assert change == "child" or sonde_json("info")["lost"] >= 62


def test_a_burst_of_faults_has_the_frames_of_each_call(library):
    options = "-e", "page-faults:u", "-c", 1, "--call-graph", "dwarf,2048", "-m", "4M"
    with started(SONDE, "record", *options, "--", *scene(DEBIAN, library, "faults")) as recording:
        wait_for_frames("fill_by_turns")
        finish(recording)
    touches = with_leaf(read_samples("sonde.data", "--no-inline"), "touch")
    assert [user_symbols(sample)[1] for sample in touches] == \
        (["fill_left"] * 16 + ["fill_right"] * 16) * 20
    assert all(map(python_frames, touches))


def test_with_ebpf_a_thread_has_one_event_and_any_filter_is_safe(library):
    need_x86_64()
    if not IS_ROOT or not Path("/sys/kernel/btf/vmlinux").exists() or \
            b"bpf_send_signal_task\0" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("it takes root, and Linux 6.13 with BTF")
    maps = sonde("record", "--", DEBIAN, "-Sc", "print(open('/proc/self/maps').read())").stdout
    assert "libsonde" in maps and "[perf_event]" not in maps
    command = scene(DEBIAN, library, "sandboxed", "instruction", "without_handlers")
    assert sonde("record", "--", *command).stdout == "alive"
    assert by_callee(read_samples("sonde.data", "--no-inline"))


@pytest.mark.parametrize("kind", ["shared", "static"])
def test_embedded(library, kind):
    folder = f"python3.{minor_of(DEBIAN)}"
    archives = glob.glob(f"/usr/lib/*/lib{folder}.a")
    if not archives:
        pytest.skip("libpython3-dev is not installed")
    link = [f"-l{folder}"] if kind == "shared" else \
        ["-no-pie", "-rdynamic", "-fno-lto", archives[0], "-lm", "-lz", "-lexpat"]
    host = compile_program("host", f"-I/usr/include/{folder}", "python_host.c", *link)
    assert_exact_turns(record(*scene(host, library, "turns", 0.05)), least=5)
    found = by_callee(attach(*scene(host, library, "attached", 0.15, 0)))
    assert {names(sample)[0] for sample in found["left"]} - {None} == {"left"}


def test_stacks_go_through_trampolines(library):
    found = [*PYTHONS, *Path.home().glob(".pyenv/versions/3.1[2-4]*/bin/python")]
    newer = [python for python in found if minor_of(python) >= 12]
    if not newer:
        pytest.skip("there is no Python 3.12 or later: see 'make test-runtimes'")
    for python in newer if prefixes("python") else newer[:1]:
        samples = record(python, "-X", "perf", *scene(python, library, "turns", 0.1)[1:])
        Path(f"/tmp/perf-{samples[-1]['pid']}.map").unlink(missing_ok=True)
        for sample in assert_exact_turns(samples)["left"]:
            assert not any((frame["symbol"] or "").startswith("py::") for frame in sample["frames"])


def test_an_unknown_version_is_named():
    """A copy of the real one, with another number in Py_Version."""
    symbols = [line.split() for line in run("nm", "-D", DEBIAN).stdout.splitlines()]
    address = next(int(words[0], 16) for words in symbols if words[-1] == "Py_Version")
    for words in map(str.split, run("readelf", "-lW", DEBIAN).stdout.splitlines()):
        if words[:1] == ["LOAD"] and 0 <= address - int(words[2], 16) < int(words[4], 16):
            offset = address - int(words[2], 16) + int(words[1], 16)
    shutil.copy(DEBIAN, "future")
    with open("future", "r+b") as file:
        file.seek(offset + 2)
        file.write(bytes([99]))
    said = sonde("record", "./future", "-Sc", "for _ in range(2_000_000): pass").stderr
    assert "a Python process has only native frames: it is version 3.99" in said
    samples = read_samples("sonde.data")
    assert samples and not any(map(python_frames, samples))


def test_a_free_threaded_build_is_named():
    found = prefixes("python-freethreading")
    if not found:
        pytest.skip("there is no free-threaded Python: see 'make test-runtimes'")
    said = sonde("record", found[0] / "bin/python", "-Sc", "for _ in range(2_000_000): pass").stderr
    assert "only native frames: it is a free-threaded build" in said
