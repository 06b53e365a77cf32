"""HotSpot's frames, with no flag or agent. programs/Mixed.java says what each line calls."""

import re
import shutil
import signal
import tempfile
from bisect import bisect
from collections import Counter
from itertools import takewhile
from pathlib import Path

import pytest

from attaching import finish, recorder, started, stopped
from recording import ordinary_user
from runtime_support import prefixes, record_until_ready
from support import PROGRAMS, compile_program, need, read_samples, run, sonde_json

DEBIAN = Path("/usr/lib/jvm/default-java")
HOMES = [DEBIAN, *(prefix / "lib" / "jvm" for prefix in prefixes("openjdk"))]
CALLS = {number: line.partition("// calls ")[2].split()
         for number, line in enumerate((PROGRAMS / "Mixed.java").read_text().splitlines(), 1)}
SPINNERS = {"Java_Mixed_spinLeft": ["Mixed.spinLeft", "Mixed.left"],
            "Java_Mixed_spinRight": ["Mixed.spinRight", "Mixed.right"]}
# A method is compiled before it runs on, so no test depends on how the compilers are scheduled.
PROMPT_COMPILERS = ["-Xbatch", "-XX:CompileThresholdScaling=0.2"]
SAMPLING = ["-F", 2999, "--call-graph", "dwarf,16384", "-m", "4M"]


def read_whole_samples(path):
    """Without those whose copy a busy recorder cut, or that are deeper than it, as at start-up."""
    return [sample for sample in read_samples(path) if sample["stop"] != "overload"
            and not (sample["stop"] == "copy_ended" and len(sample["frames"]) > 10)]


class Jvm:
    def __init__(self, home, classes):
        self.home, self.classes = home, classes
        self.library = home / "lib" / "server" / "libjvm.so"

    def command(self, phases, *flags):
        return [self.home / "bin" / "java", *flags, "-cp", self.classes, "Mixed",
                self.classes / "libmixed.so", *phases.split()]

    def with_library(self, change):
        """The flag for a JVM whose libjvm.so `change` writes."""
        other = Path("jdk/lib/server").absolute()
        shutil.copytree(self.home, "jdk", ignore_dangling_symlinks=True,
                        copy_function=lambda file, link: Path(link).symlink_to(file),
                        ignore=shutil.ignore_patterns("libjvm.so", "docs", "man", "legal", "jmods"))
        change(other / "libjvm.so")
        return f"-XXaltjvm={other}"

    def record(self, phases, *flags, options=(), output="sonde.data"):
        self.said = record_until_ready([*SAMPLING, "-o", output, *options],
                                       self.command(f"{phases} handshake=0", *flags))
        return read_whole_samples(output)


@pytest.fixture(scope="module")
def classes():
    need(DEBIAN / "bin" / "javac")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        run(DEBIAN / "bin" / "javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-source",
            11, "-target", 11, "-d", folder, PROGRAMS / "Mixed.java")
        compile_program(folder / "libmixed.so", "-shared", "-fPIC", "-fno-ipa-icf",
                        "-fno-optimize-sibling-calls", "mixed_jni.c")
        yield folder


@pytest.fixture(scope="module", params=HOMES,
                ids=lambda home: "debian" if home == DEBIAN else home.parts[-3])
def jvm(request, classes):
    return Jvm(request.param, classes)


@pytest.fixture(scope="module")
def compiled(jvm, tmp_path_factory):
    return jvm.record(
        "switching=150 calls=300 inlining=400 intrinsics=200 exceptions=150 upcalls=60 "
        "deoptimized=150", *PROMPT_COMPILERS, "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=dontinline,Mixed::descend",
        "-XX:CompileCommand=dontinline,Mixed::linger",
        output=tmp_path_factory.mktemp("compiled") / "sonde.data")


def names(sample):
    return [frame["symbol"] for frame in sample["frames"] if not frame["kernel"]]


def own_frames(sample):
    return [frame for frame in sample["frames"] if frame["file"] == "Mixed.java"]


def within(samples, symbol, least=20):
    found = [sample for sample in samples if symbol in names(sample)]
    assert len(found) >= least, f"{len(found)} of {len(samples)} samples are within {symbol}"
    return found


def assert_true_calls(samples):
    """Each of the program's frames is called by a line that calls it."""
    checked = 0
    for frames in map(own_frames, samples):
        for callee, caller in zip(frames, frames[1:]):
            allowed = ["calledBack"] if caller["symbol"] == "Mixed.callBack" else \
                CALLS[caller["line"]]
            assert callee["symbol"].rpartition(".")[2] in allowed, frames
            checked += 1
    assert checked >= 20


def assert_rooted(samples, share=0.98):
    """Nearly all that are in Java reach the thread's start, and those do so through main."""
    in_java = [sample for sample in samples
               if any(frame["runtime"] == "jvm" for frame in sample["frames"])]
    rooted = [sample for sample in in_java if sample["stop"] == "root"]
    assert len(rooted) >= share * len(in_java) > 0, Counter(
        (sample["stop"], *names(sample)[-2:]) for sample in in_java if sample["stop"] != "root")
    for sample in filter(own_frames, rooted):
        if None not in names(sample)[:-3]:
            assert own_frames(sample)[-1]["symbol"] == "Mixed.main"


def assert_switching(samples):
    """A stack that was read 100 µs late would have the other caller."""
    for native, callers in SPINNERS.items():
        found = [names(sample)[names(sample).index(native) + 1:][:4]
                 for sample in within(samples, native)]
        truth = [*callers, "Mixed.switching", "Mixed.main"]
        assert all(name in (true, None) for chain in found for name, true in zip(chain, truth))
        assert found.count(truth) >= 0.9 * len(found)


def test_stacks_reach_the_root_by_true_calls(compiled):
    assert_rooted(compiled)
    assert_true_calls(compiled)


def test_two_callers_that_switch(compiled):
    assert_switching(within(compiled, "Mixed.switching"))


def test_a_frame_has_its_method_package_file_and_line(compiled):
    frames = {frame["symbol"]: frame for sample in compiled for frame in sample["frames"]}
    library = frames["java.security.MessageDigest.update"]
    assert (library["runtime"], library["module"], library["file"]) == \
        ("jvm", "java.security", "MessageDigest.java")
    assert library["line"] > 0
    assert frames["Mixed$Box.area"]["module"] == "[unnamed package]"
    assert frames["Mixed.spinLeft"]["line"] is None
    assert frames["Java_Mixed_spinLeft"]["runtime"] is None


def test_prologues_epilogues_and_dispatch(compiled):
    samples = within(compiled, "Mixed.measure")
    leaves = Counter(names(sample)[0] for sample in samples)
    assert leaves["vtable chunks"] and leaves["Mixed.descend"]
    for sample in within(samples, "Mixed.descend"):
        assert names(sample).count("Mixed.descend") <= 8 and "Mixed$Line.area" in names(sample)


def test_inlined_frames_of_a_loop_that_is_compiled_while_it_runs(compiled):
    samples = within(within(compiled, "Mixed.inlining"), "Java_Mixed_spinLeft")
    chains = Counter(tuple((frame["symbol"], frame["inlined"]) for frame in own_frames(sample))
                     for sample in samples)
    assert chains[("Mixed.spinLeft", False), ("Mixed.innermost", True), ("Mixed.middle", True),
                  ("Mixed.inlining", False), ("Mixed.main", False)]


def test_inlined_frames_are_inexact_only_between_safepoints(compiled):
    marked = 0
    for sample in compiled:
        frames = [frame for frame in sample["frames"] if frame["runtime"] and frame["file"]]
        innermost = list(takewhile(lambda frame: frame["inlined"], frames))
        assert not any("inexact" in frame for frame in frames[len(innermost):])
        marked += any("inexact" in frame for frame in innermost)
    assert marked >= 20


def test_intrinsics_are_named_and_have_their_callers(compiled):
    samples = [sample for sample in compiled for leaf in sample["frames"][:1]
               if leaf["module"] == "[jvm]" and re.search("arraycopy|CRC32", leaf["symbol"] or "")]
    assert len(within(samples, "Mixed.intrinsics", least=5)) >= 0.8 * len(samples)


def test_java_that_native_code_calls_back(compiled):
    for sample in within(compiled, "Mixed.calledBack"):
        chain = names(sample)
        assert chain.index("Mixed.calledBack") < chain.index("Java_Mixed_callBack") < \
            chain.index("Mixed.callBack") < chain.index("Mixed.upcalls")
        assert not any("0x" in name for name in chain if name)


def test_deoptimized_frames(compiled):
    """Only the compiled form of `stride` has `take` inlined."""
    samples = within(within(compiled, "Mixed.deoptimized"), "Java_Mixed_spinRight")
    for sample in samples:
        assert [(frame["symbol"], frame["inlined"]) for frame in own_frames(sample)][3:] == [
            ("Mixed$Step.take", True), ("Mixed.stride", False), ("Mixed.deoptimized", False),
            ("Mixed.main", False)]


def test_the_interpreter_alone_and_waits(jvm):
    samples = jvm.record("switching=80 calls=150 exceptions=60 sleeping=200", "-Xint",
                         options=["--off-cpu"])
    on_cpu = [sample for sample in samples if sample["event"].startswith("cpu-clock")]
    assert_rooted(on_cpu)
    assert_true_calls(samples)
    assert_switching(within(on_cpu, "Mixed.switching"))
    assert "call_stub" not in {name for sample in on_cpu for name in names(sample)[1:]}
    assert within(read_samples("sonde.data", "--native"), "call_stub")
    if not any(sample["event"] == "off-cpu" and sample["frames"] for sample in samples):
        pytest.skip("the stacks of waits need root, or perf_event_paranoid at 1")
    waits = within([sample for sample in samples if sample["event"] == "off-cpu"],
                   "java.lang.Thread.sleep", least=3)
    assert all("Mixed.sleeping" in names(sample) and sample["stop"] == "root" for sample in waits)


def test_an_ordinary_user_attaches(jvm):
    """The JVM has freed classes before, and that casts no doubt on the first samples."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()):
        pytest.skip("Yama forbids reading a process that Sonde did not launch")
    with ordinary_user() as (folder, options):
        if run("test", "-x", jvm.home / "bin" / "java", status=None, **options).returncode:
            options = {"cwd": folder}  # it is in a home folder, so its owner has to do
        command = jvm.command("replacing=100 handshake=0 switching=150 handshake=0")
        with started(*command, **options) as java:
            while java.stdout.readline() != "ready\n":
                assert java.poll() is None
            with recorder(*SAMPLING, "-p", java.pid, program=folder / "sonde", **options) as taker:
                print(end="a", file=java.stdin, flush=True)
                assert java.stdout.readline() == "ready\n"
                taker.send_signal(signal.SIGINT)
                finish(taker)
        samples = read_whole_samples(folder / "sonde.data")
    assert_rooted(samples)
    assert_switching(samples)
    assert all("Mixed.main" in names(sample) for sample in within(samples, "Java_Mixed_spinLeft"))


@pytest.mark.parametrize("freed_by", ["unloading", "the sweeper of a stripped library"])
def test_code_that_was_replaced_lends_no_name(jvm, freed_by):
    """Sonde is held up for the first half, so it reads those samples long after their classes."""
    flags = ["-XX:+UseSerialGC", "-Xmx16m"]
    if freed_by != "unloading":
        need("strip")
        if b"Sweeper thread" not in jvm.library.read_bytes():
            pytest.skip("the sweeper went with Java 20")
        flags = [jvm.with_library(lambda copy: run("strip", "-o", copy, jvm.library)),
                 "-XX:+UnlockExperimentalVMOptions", "-XX:+UseEpsilonGC", "-Xlog:disable",
                 "-XX:StartAggressiveSweepingAt=100", "-XX:NmethodSweepActivity=2000"]
    command = jvm.command("handshake=0 replacing=250 handshake=0 replacing=250 handshake=0",
                          *PROMPT_COMPILERS, *flags, "-XX:TieredStopAtLevel=1",
                          "-XX:ReservedCodeCacheSize=3m")

    def run_phase():
        print(end="a", file=java.stdin, flush=True)
        return [int(line) for line in iter(java.stdout.readline, "ready\n")]

    with started(*command) as java, \
            recorder("-p", java.pid, "--call-graph", "dwarf,4096", "-m", "4M") as taker:
        with stopped(taker):
            first = run_phase()
        starts = first + run_phase()
        taker.send_signal(signal.SIGINT)
        finish(taker)
    samples = within(read_samples("sonde.data"), "Java_Mixed_spinLeft", least=30)
    for sample in samples:
        index = bisect(starts, sample["time_ns"]) - 1
        number = 1000 + (index if index < len(first) else index - len(first))
        assert {name for name in names(sample) if name and "Guest" in name} <= \
            {f"Mixed$Guest{number}.run"}
    assert within(samples, "Mixed.spinLeft")
    assert any("in doubt" in spot["meaning"] for spot in sonde_json("info")["blind"])


def test_virtual_threads(jvm):
    if b"java/lang/VirtualThread" not in jvm.library.read_bytes():
        pytest.skip("virtual threads came with Java 21")
    samples = jvm.record("virtual=400")
    assert_true_calls(samples)
    stops = Counter()
    for sample in within(samples, "Mixed.left") + within(samples, "Mixed.right"):
        stops[sample["stop"]] += 1
        if sample["stop"] == "root":
            assert {"Mixed$1.run", "java.lang.VirtualThread.runContinuation"} <= set(names(sample))
    assert stops["root"] and stops["stack_switch"]
    assert stops["root"] + stops["stack_switch"] >= 0.98 * sum(stops.values())


def test_frame_pointers_a_perf_map_and_scopes_between_safepoints(jvm):
    samples = jvm.record("switching=80 calls=150", "-XX:+PreserveFramePointer",
                         "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UnlockDiagnosticVMOptions",
                         "-XX:+DumpPerfMapAtExit", "-XX:+DebugNonSafepoints", *PROMPT_COMPILERS)
    assert any(frame["inlined"] for sample in samples for frame in sample["frames"][:1]
               if frame["runtime"])
    assert not any("inexact" in frame for sample in samples for frame in sample["frames"])
    Path(f"/tmp/perf-{within(samples, 'Mixed.main')[0]['pid']}.map").unlink(missing_ok=True)
    assert_rooted(samples)
    assert_true_calls(samples)
    assert_switching(within(samples, "Mixed.switching"))


def test_an_unknown_build_has_native_stacks_and_says_so(jvm):
    """Its tables lack a field, as a later version's may."""
    library = jvm.library.read_bytes()
    assert b"_scopes_pcs_offset\0" in library
    changed = library.replace(b"_scopes_pcs_offset\0", b"_scopes_PCS_offset\0")
    samples = jvm.record("switching=80", jvm.with_library(lambda copy: copy.write_bytes(changed)))
    assert re.search("a Java process has only native frames: its build of HotSpot \\d+ does not "
                     "describe nmethod::_scopes_pcs_offset", jvm.said)
    assert within(samples, "Java_Mixed_spinLeft", least=5)
    assert not any(frame["runtime"] for sample in samples for frame in sample["frames"])
