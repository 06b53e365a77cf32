"""Names for code that is made at run time."""

import os
import platform
import sys
from collections import Counter
from itertools import takewhile
from pathlib import Path

import pytest

from attaching import started
from configs import CLOCK, STACKS, config
from perf_files import perf_record
from recording import assert_stacks, callers, record, with_leaf
from support import IS_ROOT, SONDE, compile_program, need, read_samples, run, sonde, sonde_json

NAMES = {"run_first": "first", "run_second": "second of two"}
SCRIPT = ("function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }"
          "fibonacci(36); console.log(process.pid);")


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the toy compiler writes x86-64 code")
    return compile_program(tmp_path_factory.mktemp("jit") / "toy_jit", "toy_jit.c")


def record_and_delete_the_file(*command):
    Path(sonde("record", "--", *command).stdout.strip()).unlink(missing_ok=True)


def names_by_caller(recording="sonde.data"):
    """Each caller's count of samples in generated code, by their name."""
    found = {caller: Counter() for caller in NAMES}
    for sample in read_samples(recording, "--no-inline"):
        leaf = sample["frames"][0]
        if leaf["module"] in ("//anon", "/memfd:code") and callers(sample)[1:2] in (
                ["run_first"], ["run_second"]):
            found[callers(sample)[1]][leaf["symbol"]] += 1
    return found


def assert_all_named_rightly():
    for caller, names in names_by_caller().items():
        assert list(names) == [NAMES[caller]] and names[NAMES[caller]] > 20


@pytest.mark.parametrize("habit", ["map", "dump", "map memfd", "dump buffered"])
def test_reused_address_is_named_by_time(toy, habit):
    record_and_delete_the_file(toy, *habit.split())
    assert_all_named_rightly()


def test_arts_code_is_not_walked_by_a_frame_pointer(toy):
    record_and_delete_the_file(toy, "map", "art")
    samples = [sample for sample in read_samples("sonde.data")
               if sample["frames"] and sample["frames"][0]["module"] == "/memfd:jit-cache"]
    assert {(len(sample["frames"]), sample["stop"]) for sample in samples} == {
        (1, "no_unwind_info")}


REWRITER = """
import ctypes, mmap, os, select, sys, time
how, place = sys.argv[1], int(sys.argv[2])
memory = mmap.mmap(-1, 4096, prot=7, flags=mmap.MAP_PRIVATE)
start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
path = f"/tmp/perf-{os.getpid()}.map"
libc, IN_ACCESS = ctypes.CDLL(None), 1

def describe(name, target=path, more=""):
    global reads  # it becomes ready once Sonde has read the file
    with open(target, "w") as file:
        file.write(f"{start:x} 100 {name}\\n" + "1000 1 padding\\n" * 400 + more)
        reads = libc.inotify_init1(os.O_CLOEXEC)
        assert libc.inotify_add_watch(reads, target.encode(), IN_ACCESS) >= 0

def spin(offset):
    memory[offset:offset + 6] = bytes.fromhex("48ffcf75fbc3")
    end = time.process_time() + 0.03
    while time.process_time() < end or not select.select([reads], [], [], 0)[0]:
        ctypes.CFUNCTYPE(None, ctypes.c_long)(start + offset)(1000000)
    time.sleep(0.03)  # a file's time advances in ticks

if place == 0:
    describe("old")
    spin(0)
    if how == "exec":
        os.execv(sys.executable, [sys.executable, sys.argv[0], how, "64"])
if how == "unlink":
    os.unlink(path)
describe("new", path + ".tmp" if how == "rename" else path, "2000 1 more\\n" * (how == "longer"))
if how == "rename":
    os.rename(path + ".tmp", path)
spin(64)
print(path)
"""


@pytest.mark.parametrize("how", ["same_size", "longer", "rename", "unlink", "exec"])
def test_rewritten_map_names_later_samples(how):
    if platform.machine() != "x86_64":
        pytest.skip("the script writes x86-64 code")
    Path("rewriter.py").write_text(REWRITER)
    record_and_delete_the_file(sys.executable, "rewriter.py", how, "0")
    leaves = [sample["frames"][0] for sample in read_samples("sonde.data") if sample["frames"]]
    assert {(int(leaf["address"], 16) % 4096 // 64, leaf["symbol"]) for leaf in leaves
            if leaf["symbol"] in ("old", "new")} == {(0, "old"), (1, "new")}


def test_map_written_at_exit_does_not_guess(toy):
    record_and_delete_the_file(toy, "map", "buffered")
    assert "first" not in names_by_caller()["run_second"]


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_pid_and_mount_namespaces(toy, kind):
    if run("unshare", "-Urmpf", "true", status=None).returncode:
        pytest.skip("user namespaces are not allowed here")
    # The program, and the directory that it stays in, outlive the mount that hides /tmp.
    Path("toy").write_bytes(toy.read_bytes())
    Path("toy").chmod(0o755)
    hide = "mount -t tmpfs none /tmp && " if kind == "map" else ""
    done = sonde("record", "--", "unshare", "-Urmpf", "sh", "-c", f"{hide}exec ./toy {kind} stay")
    assert done.stdout.split() in (["/tmp/perf-1.map"], ["jit-1.dump"])
    assert_all_named_rightly()


@pytest.mark.parametrize("inside, seconds", [("target", 100000), ("target", -1), ("both", 100000)])
def test_jitdump_in_a_time_namespace(toy, inside, seconds):
    unshare = ["unshare", "-T", f"--monotonic={seconds}"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("time namespaces are not allowed here")
    recorder = [SONDE, "record", "--"]
    run(*(unshare + recorder if inside == "both" else recorder + unshare), toy, "dump", "stay")
    assert_all_named_rightly()


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_file_of_another_user_is_refused(toy, kind):
    if not IS_ROOT:
        pytest.skip("only root can give a file away")
    record_and_delete_the_file(toy, kind, "foreign")
    assert [list(names) for names in names_by_caller().values()] == [[None], [None]]
    assert "its owner is user 12345" in sonde("report").stderr


def test_perf_data_with_a_jitdump(toy):
    perf_record("sonde.data", "-k", "mono", "--call-graph", "dwarf", "--", toy, "dump")
    assert_all_named_rightly()


def test_perf_data_by_another_clock_does_not_guess(toy):
    perf_record("sonde.data", "--call-graph", "dwarf", "--", toy, "dump")
    assert [list(names) for names in names_by_caller().values()] == [[None], [None]]


def test_perf_data_with_a_map_takes_the_last_entry(toy):
    perf_record("sonde.data", "--call-graph", "dwarf", "--", toy, "map")
    names = names_by_caller()["run_second"]
    Path(f"/tmp/perf-{read_samples('sonde.data')[-1]['pid']}.map").unlink()
    assert list(names) == ["second of two"]


@pytest.fixture(scope="module")
def framer(tmp_path_factory):
    if platform.machine() not in ("x86_64", "aarch64"):
        pytest.skip("the program has x86-64 and aarch64 code")
    return compile_program(tmp_path_factory.mktemp("jit") / "jit_frames", "jit_frames.c",
                           "-fno-omit-frame-pointer")


def assert_lines(samples):
    leaves = [sample["frames"][0] for sample in with_leaf(samples, "inner")]
    by_address = sorted({(int(leaf["address"], 16), leaf["line"]) for leaf in leaves})
    lines = [line for _, line in by_address]
    assert lines == sorted(lines) and set(lines) == {10, 11}
    assert {leaf["file"] for leaf in leaves} == {"toy.js"}


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_prologues_and_epilogues_keep_their_caller(framer, kind):
    samples = record(framer, kind)
    Path(f"/tmp/perf-{samples[0]['pid']}.map").unlink(missing_ok=True)
    assert_stacks(with_leaf(samples, "inner"), ["inner", "outer", "main"])


def test_prologues_and_epilogues_on_i386(tmp_path):
    program = compile_program(tmp_path / "framer", "-static", "jit_frames.c",
                              compiler="i686-linux-gnu-gcc")
    try:
        run(program, "dump")
    except OSError:
        pytest.skip("this machine does not run i386 programs")
    samples = with_leaf(record(program, "dump", options=["-F", 4000]), "inner")
    outcomes = {(*takewhile("main".__ne__, callers(sample)), sample["stop"]) for sample in samples}
    assert outcomes == {("inner", "outer", "root"), ("inner", "inner", "outer", "root"),
                        ("inner", "no_unwind_info")}
    # The piece comes last, and its caller is always found.
    addresses = [int(sample["frames"][0]["address"], 16) for sample in samples]
    assert {tuple(callers(sample)[:2]) for sample, address in zip(samples, addresses)
            if address >= max(addresses) - 1} == {("inner", "inner")}


def test_tables_and_lines_of_a_jitdump(framer):
    samples = record(framer, "tables")
    assert_stacks(with_leaf(samples, "inner"), ["inner", "outer", "main"])
    assert_lines(read_samples("sonde.data"))


def test_annotate_reads_the_jitdump_or_else_gives_the_lines(framer):
    need("objdump")
    leaves = [sample["frames"][0] for sample in with_leaf(record(framer, "tables"), "inner")]

    def costs(part, key):
        function = sonde_json("annotate", "inner")["functions"][0]
        return {row[key]: row["self"] for row in function[part] if row["self"]}
    assert costs("instructions", "address") == Counter(leaf["address"] for leaf in leaves)
    assert costs("lines", "line") == Counter(leaf["line"] for leaf in leaves)
    next(Path().glob("jit-*.dump")).unlink()
    assert costs("instructions", "address") == {}
    assert costs("lines", "line") == Counter(leaf["line"] for leaf in leaves)


def test_lines_of_a_jitdump_that_is_written_at_exit(framer):
    record(framer, "tables", "buffered")
    assert_lines(read_samples("sonde.data"))


def test_clearing_keeps_the_names_that_wait(framer):
    path = config(f"{CLOCK} {STACKS} unwind_state_clear_period_ms: 20")
    sonde("record", "--config", path, "--", framer, "tables", "buffered")
    leaves = [sample["frames"][0] for sample in read_samples("sonde.data") if sample["frames"]]
    names = Counter(leaf["symbol"] for leaf in leaves if leaf["module"] == "//anon")
    assert names["inner"] > 10 and None not in names


def test_tables_serve_a_perf_data_alike_for_any_jobs(framer):
    perf_record("perf.data", "-k", "mono", "--call-graph", "dwarf", "--", framer, "tables")
    samples = read_samples("perf.data", "--jobs", "1")
    assert_stacks(with_leaf(samples, "inner"), ["inner", "outer", "main"])
    assert samples == read_samples("perf.data", "--jobs", "3")


def test_perf_data_with_a_jitdump_from_a_time_namespace(framer):
    unshare = ["unshare", "-T", "--monotonic=100000"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("time namespaces are not allowed here")
    perf_record("perf.data", "-k", "mono", "--call-graph", "dwarf", "--", *unshare, framer,
                "tables")
    assert_stacks(with_leaf(read_samples("perf.data"), "inner"), ["inner", "outer", "main"])


def test_without_the_code_a_stack_ends_rather_than_skip_a_caller(framer):
    perf_record("perf.data", "--call-graph", "dwarf", "--", framer, "map")
    samples = read_samples("perf.data", "--no-inline")
    Path(f"/tmp/perf-{samples[0]['pid']}.map").unlink()
    outcomes = {(*callers(sample)[:3], sample["stop"]) for sample in with_leaf(samples, "inner")}
    assert outcomes == {("inner", "outer", "main", "root"), ("inner", "no_unwind_info")}


# Ends once a process has run for 60 ms more.
OUTLASTER = """
import sys, time
clock = ~int(sys.argv[1]) << 3 | 2
end = time.clock_gettime(clock) + 0.06
while time.clock_gettime(clock) < end:
    time.sleep(0.02)
"""


def test_map_written_after_the_recording(framer):
    with started(framer, "late") as child:
        sonde("record", "-p", child.pid, "--", sys.executable, "-c", OUTLASTER, child.pid)
        assert "inner" not in sonde("report").stdout
        child.stdin.close()
        child.wait()
    path = Path(f"/tmp/perf-{child.pid}.map")
    try:
        assert_stacks(with_leaf(read_samples("sonde.data"), "inner"), ["inner", "outer", "main"])
        assert "written after the recording" in sonde("report").stderr
        os.utime(path, (0, 0))
        assert "inner" not in sonde("report").stdout
    finally:
        path.unlink()


def assert_node_is_named(samples):
    leaves = [sample["frames"][0]["symbol"] or "" for sample in samples
              if sample["frames"][0]["module"] == "//anon"]
    assert len(leaves) > 20 and sum("fibonacci" in leaf for leaf in leaves) > 0.9 * len(leaves)


@pytest.mark.parametrize("option", ["--perf-basic-prof", "--perf-prof"])
def test_node(option):
    need("node")
    pid = sonde("record", "--no-runtimes", "node", option, "-e", SCRIPT).stdout.strip()
    for path in f"/tmp/perf-{pid}.map", f"jit-{pid}.dump":
        Path(path).unlink(missing_ok=True)
    assert_node_is_named(read_samples("sonde.data", "--no-inline"))


def test_node_under_perf():
    need("node")
    perf_record("perf.data", "-k", "mono", "--", "node", "--perf-prof", "-e", SCRIPT)
    assert_node_is_named(read_samples("perf.data", "--no-inline"))


def test_annotate_reads_nodes_jitdump():
    need("node", "objdump")
    Path("sum.js").write_text("function sum(n) {\n  let all = 0;\n  while (n--) all ^= n;\n"
                              "  return all;\n}\n"
                              "for (let i = 0; i < 3000; i++) sum(50000);\n")
    sonde("record", "--no-runtimes", "--", "node", "--perf-prof", "--single-threaded", "sum.js")
    function = sonde_json("annotate", "*[*]sum *")["functions"][0]
    assert sum(row["self"] for row in function["instructions"]) > 0
    assert Path(function["lines"][0]["file"]).name == "sum.js"
    assert "while" in function["lines"][0]["text"]
