"""Go: stacks, names and lines from its own table, however the program was linked or stripped."""

import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

import guest
from perf_files import perf_record
from recording import ordinary_user
from runtime_support import prefixes
from support import (IS_ROOT, PROGRAMS, SONDE, TIMEOUT, need, read_samples, run, sonde,
                     sonde_json, user_symbols)
from symbol_support import probe

SOURCES = PROGRAMS / "go_scenes"
# Compiling the runtime takes longer than all these tests, so its result is kept between runs.
GO_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sonde", "go")
SCENES = ["turns", "inlined", "generic", "clock", "allocate", "yield", "grow", "preempt", "fault",
          "signal", "spawn"]
SCENES_WITH_C = ["into_c", "from_c", "from_thread"]
RECORD = ["record", "-e", "cpu-clock", "-F", "3000"]
MILLISECONDS = 50

MAIN = ["main.repeat", "main.main", "runtime.main", "runtime.goexit"]
GO_ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go"}
SWITCHES = {"runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.asmcgocall",
            "runtime.nanotime1", "runtime.walltime", "time.now", "gogo", "runtime.clone"}
SIGNAL_RETURN = re.compile("sigreturn|__restore_rt")
MOVES_REGISTERS = re.compile("sigreturn|do_notify_resume|do_signal")
CALLERS = {
    "main.leafA": {"main.callerA", "main.plunge"},
    "main.leafB": {"main.callerB", "main.fault.func1", "main.calledBack", "main.spread"},
    "main.callerA": {"main.turns", "main.preempt"}, "main.callerB": {"main.turns"},
    "main.load": {"main.fault"}, "main.descend": {"main.descend", "main.grow.func1"},
    "main.(*summer).cold": {"main.inlined"}, "main.turns": {"main.repeat", "main.sleep"},
    "main.repeat": {"main.main"}, "main.main": {"runtime.main"},
    "runtime.sigpanic": {"main.load"}, "runtime.gcBgMarkWorker.func2": {"runtime.systemstack"},
    **{f"main.{scene}": {"main.repeat"} for scene in SCENES[1:]},
}
# Whether it has C, which takes the C linker, and the flags.
LINKS = {
    "pie": (False, ["-buildmode=pie", "-ldflags=-s -w"]),
    "external": (True, ["-ldflags=-s -w"]),
    "external-pie": (True, ["-buildmode=pie", "-ldflags=-s -w"]),
    "lld-pie": (True, ["-buildmode=pie", "-ldflags=-s -w -extldflags=-fuse-ld=lld"]),
}


@dataclass
class Go:
    command: Path
    minor: int
    directory: Path

    def build(self, name, *flags, with_c=False, **variables):
        environment = {**os.environ, "GOCACHE": str(GO_CACHE), "GOTOOLCHAIN": "local", "CC": "gcc",
                       "CGO_ENABLED": str(int(with_c)), "GOFLAGS": "-buildvcs=false", **variables}
        environment.pop("GOROOT", None)
        run(self.command, "build", "-o", self.directory / name, *flags, ".", cwd=SOURCES,
            env=environment, timeout=None)
        return self.directory / name


@pytest.fixture(scope="module", params=[None, *prefixes("go-nocgo")],
                ids=lambda prefix: prefix.name if prefix else "debian")
def go(request, tmp_path_factory):
    command = request.param / "bin/go" if request.param else "go"
    need(command)
    minor = int(re.search(r"go1\.(\d+)", run(command, "version").stdout)[1])
    return Go(command, minor, tmp_path_factory.mktemp("go"))


@pytest.fixture(scope="module")
def plain(go):
    return go.build("plain")


def record(program, scenes, *options):
    output = program.with_suffix(".data")
    sonde(*RECORD, *options, "-o", output, "--", program, MILLISECONDS, *scenes)
    return read_samples(output)


@pytest.fixture(scope="module")
def samples(plain):
    return record(shutil.copy(plain, plain.with_name("all_scenes")), SCENES)


@pytest.fixture(scope="module")
def samples_with_c(go):
    need("gcc")
    return record(go.build("with_c", with_c=True), [*SCENES_WITH_C, "signal"])


def stacks_in(samples, symbol, least=10):
    """The names from `symbol` up, and the stop, of each sample with it. There must be some."""
    found = [(names[names.index(symbol):], sample["stop"]) for sample in samples
             if symbol in (names := user_symbols(sample)) and not has_signal_frame(names)
             and sample["stop"] != "overload"]
    assert len(found) >= least, f"{len(found)} of {len(samples)} samples have {symbol}"
    return found


def has_signal_frame(names):
    return any(SIGNAL_RETURN.search(name or "") for name in names)


def assert_callers(samples, chain, stop="root", least=10):
    """All but the few that were on the system stack, in a collection say, have this stack."""
    found = stacks_in(samples, chain[0], least)
    assert all(names == chain[:len(names)] for names, _ in found)
    assert found.count((chain, stop)) >= 0.9 * len(found)


def check_stacks(samples):
    """Each stack is true as far as it goes, and ends at a start or at a switch of stacks."""
    ends = Counter()
    for sample in samples:
        names = user_symbols(sample)
        # While the kernel enters or leaves a handler, the user's registers can be of two moments.
        if any(frame["kernel"] and MOVES_REGISTERS.search(frame["symbol"] or "")
               for frame in sample["frames"]):
            continue
        for callee, caller in zip(names, names[1:]):
            assert caller in CALLERS.get(callee, {caller}), names
        if sample["stop"] == "root" and any((name or "").startswith("main.") for name in names):
            assert names[-1] == "runtime.goexit", names
        is_switch = sample["stop"] == "stack_switch" and (
            names[-1] in SWITCHES or has_signal_frame(names[-2:]))
        if names and sample["stop"] != "overload":
            is_fine = sample["stop"] == "root" or is_switch
            ends["fine" if is_fine else (sample["stop"], names[-1])] += 1
    assert ends["fine"] >= 0.99 * ends.total(), ends


def line_of(function):
    lines = (SOURCES / "scenes.go").read_text().splitlines()
    return next(at for at, line in enumerate(lines, 1) if line.endswith(f"// line of {function}"))


def check_inlined(samples):
    file = str(SOURCES / "scenes.go")
    found = [tuple((frame["symbol"], frame["file"], frame["line"], frame["inlined"])
                   for frame in sample["frames"][:4])
             for sample in samples
             if sample["frames"] and sample["frames"][0]["symbol"] == "main.mix"]
    assert len(found) >= 5
    assert set(found) == {(("main.mix", file, line_of("mix"), True),
                           ("main.(*summer).add", file, line_of("add"), True),
                           ("main.(*summer).cold", file, line_of("cold"), False),
                           ("main.inlined", file, line_of("inlined"), False))}


def check_turns(samples):
    assert_callers(samples, ["main.callerB", "main.turns", *MAIN])
    check_stacks(samples)


def test_stacks_are_true_and_end_at_a_start_or_a_switch(samples):
    check_turns(samples)
    assert {names[-1] for sample in samples if sample["stop"] == "root"
            and (names := user_symbols(sample))[-1].startswith("runtime.")} <= GO_ROOTS


def test_inlined_frames_and_lines(samples):
    check_inlined(samples)


def test_names_are_those_of_pprof(go, samples):
    names = {name for sample in samples for name in user_symbols(sample) if name}
    assert not [name for name in names if name.endswith(".abi0")]
    assert {name for name in names if name.startswith("main.total")} == (
        {"main.total[go.shape.uint32]", "main.total[go.shape.uint64]"} if go.minor >= 21
        else {"main.total[...]"})


def test_diff_takes_no_name_for_a_suffix_of_gccs(plain, samples):
    data = plain.with_name("all_scenes.data")
    rows = sonde_json("diff", data, data)["rows"]
    assert "main.(*summer).cold" in {row["symbol"] for row in rows}


@pytest.mark.parametrize("options", [[], ["--no-inline"]])
def test_a_stripped_program_reads_the_same(plain, samples, options):
    """One recording, read with the program's DWARF and symtab, and then without."""
    need("strip")
    program, data = plain.with_name("all_scenes"), plain.with_name("all_scenes.data")

    def read():
        return read_samples(data, *options), sonde_json("report", "-i", data, *options)["rows"]

    shutil.copy(plain, program)
    whole = read()
    run("strip", program)
    assert read() == whole


def test_the_table_agrees_with_llvms_reading_of_dwarf(go):
    need("llvm-symbolizer")
    program = go.build("with_id", "-ldflags=-B 0x0123456789abcdef")
    addresses = probe.draw_addresses(program, 1000)
    ours = probe.ask_sonde(SONDE, probe.write_probe(Path("probe.data"), program, addresses))
    theirs = [[(name.removesuffix(".abi0"), *place) for name, *place in frames]
              for frames in probe.ask_llvm(program, addresses)]
    wrong = [pair for pair in zip(ours, theirs) if pair[0] != pair[1]]
    assert len(wrong) <= 20 and max(map(len, ours)) >= 3, wrong[:3]


@pytest.mark.parametrize("link", ["strip", "no-sections", *LINKS])
def test_every_way_to_link_and_strip(go, plain, link):
    if link in LINKS:
        with_c, flags = LINKS[link]
        need("gcc", *["ld.lld"] * ("lld" in link))
        program = go.build(link, *flags, with_c=with_c)
    else:
        program = plain.with_name(link)
        need("strip")
        run("strip", plain, "-o", program)
    if link == "no-sections":
        with open(program, "r+b") as file:
            for offset, size in (40, 8), (60, 4):
                file.seek(offset)
                file.write(bytes(size))
    samples = record(program, ["turns", "inlined"])
    check_turns(samples)
    check_inlined(samples)


def check_switches(samples):
    assert_callers(samples, ["runtime.gosched_m", "runtime.mcall"], "stack_switch")
    assert_callers(samples, ["runtime.newstack", "runtime.morestack"], "stack_switch")


def test_the_scheduler_and_a_growing_stack_end_at_their_switch(samples):
    check_switches(samples)


def test_frame_pointers_lead_off_the_system_stack(go, samples):
    worker = ["runtime.gcBgMarkWorker.func2", "runtime.systemstack"]
    if go.minor >= 21:
        wrapper = ["runtime.gcBgMarkStartWorkers.gowrap1"] * (go.minor >= 23)
        assert_callers(samples, [*worker, "runtime.gcBgMarkWorker", *wrapper, "runtime.goexit"],
                       least=5)
    else:
        assert_callers(samples, worker, "stack_switch", least=5)


def stacks_in_vdso(samples):
    found = [(user_symbols(sample), sample["stop"]) for sample in samples
             if any(frame["module"] == "[vdso]" for frame in sample["frames"])
             and sample["stop"] != "overload"]
    assert len(found) >= 10
    return found


def test_a_call_to_the_vdso_has_its_goroutine(samples):
    found = stacks_in_vdso(samples)
    assert sum(names[-5:] == ["main.clock", *MAIN] for names, _ in found) >= 10
    assert sum(stop == "root" or names[-1] in ("runtime.mcall", "runtime.systemstack")
               for names, stop in found) >= 0.9 * len(found)


def test_without_the_kernels_chain_no_caller_is_made_up(plain):
    samples = record(plain, ["clock"], "--no-runtimes")
    check_stacks(samples)
    assert sum(names[-1] in SWITCHES or names[-1] in GO_ROOTS
               for names, _ in stacks_in_vdso(samples)) >= 10


def check_deep(samples):
    assert_callers(samples, ["main.leafA", *["main.plunge"] * 400, "main.deep", *MAIN])


@pytest.mark.skipif(not IS_ROOT, reason="eBPF needs root")
def test_a_stack_with_more_frames_than_the_chain_is_copied_whole(plain):
    """At this rate all the copies fit in their ring, however late Sonde is."""
    check_deep(record(plain, ["deep"], "-F", 700))


def test_an_ordinary_user_has_the_chain_under_a_shell_and_beyond_the_copy(plain):
    with ordinary_user(plain) as (directory, options):
        run(f"./{SONDE.name}", *RECORD, "-F", 700, "--", "nice", "-n", "0", "sh", "-c",
            f"./plain {MILLISECONDS} wide deep clock; exit", **options)
        samples = read_samples(directory / "sonde.data")
    assert_callers(samples, ["main.leafB", "main.spread", "main.wide", *MAIN])
    assert {stop for _, stop in stacks_in(samples, "main.leafA")} == {"copy_ended"}
    assert any("main.clock" in names for names, _ in stacks_in_vdso(samples))


def test_a_panic_from_a_signal_has_the_faulting_function(samples):
    found = stacks_in(samples, "main.fault.func1")
    assert sum(names[-7:] == ["runtime.sigpanic", "main.load", "main.fault", *MAIN]
               for names, _ in found) >= 0.9 * len(found)


@pytest.mark.parametrize("recording", ["samples", "samples_with_c"])
def test_a_signal_handler_has_the_function_that_it_interrupted(go, recording, request):
    if not IS_ROOT:
        pytest.skip("most of the time of a signal is the kernel's, which only root may sample")
    stacks = [user_symbols(sample) for sample in request.getfixturevalue(recording)]
    assert sum(has_signal_frame([callee]) and "Syscall" in (caller or "")
               for names in stacks for callee, caller in zip(names, names[1:])) >= 3


def test_calls_into_c(go, samples_with_c):
    check_stacks(samples_with_c)
    found = [(names, stop) for names, stop in stacks_in(samples_with_c, "c_leaf")
             if "c_thread" not in names]
    assert len(found) >= 10
    for names, stop in found:
        assert names[1] == "c_outer" and names[2].endswith("Cfunc_c_outer")
        assert names[3] == "runtime.asmcgocall"
        if go.minor >= 21:
            assert (names[-6:], stop) == (["main._Cfunc_c_outer", "main.intoC", *MAIN], "root")
        else:
            assert (len(names), stop) == (4, "stack_switch")


def test_calls_from_c(go, samples_with_c):
    found = stacks_in(samples_with_c, "main.calledBack")
    outer = Counter(tuple(names[names.index("runtime.cgocallback") + 1:])
                    for names, stop in found if stop == "root")
    assert outer.total() >= 0.9 * len(found)
    assert set(outer) == {("runtime.goexit",), ("runtime.systemstack_switch", "runtime.cgocall",
                                                "main._Cfunc_c_calls_back", "main.fromC", *MAIN)}
    # Before Go 1.21 each call from a thread of C's borrows one of Go's, still on its own stack.
    for names, stop in stacks_in(samples_with_c, "crosscall2", least=3 * (go.minor < 21)):
        assert names[1:3] == ["calledBack", "c_thread"] or "c_thread" not in names
        assert stop == "root" or "runtime.asmcgocall" in names


def test_an_ordinary_user_attaches(plain):
    with ordinary_user(plain) as (directory, options), subprocess.Popen(
            ["./plain", "150", "wait", "turns", "clock"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, **options) as program:
        program.stdout.readline()
        # Sonde starts its command once it is sampling. That lets the program go, and outlasts it.
        run(f"./{SONDE.name}", *RECORD, "-p", program.pid, "--", "sh", "-c", "echo >&0; cat <&1",
            stdin=program.stdin, stdout=program.stdout, stderr=subprocess.PIPE,
            capture_output=False, **options)
        program.wait(TIMEOUT)
        samples = read_samples(directory / "sonde.data")
    check_turns(samples)
    assert any("main.clock" in names for names, _ in stacks_in_vdso(samples))


def test_off_cpu(plain):
    if not IS_ROOT:
        pytest.skip("only root gets the stacks of brief waits")
    waits = [sample for sample in record(plain, ["sleep"], "--off-cpu")
             if sample["event"] == "off-cpu"]
    check_stacks(waits)
    assert_callers(waits, ["syscall.Nanosleep", "main.sleep", *MAIN])
    # The monitor's thread never leaves the system stack.
    monitor = ["runtime.sysmon", "runtime.mstart1", "runtime.mstart0", "runtime.mstart"]
    assert_callers(waits, monitor, least=1)


def test_a_perf_data(go):
    program = go.build("for_perf", "-ldflags=-s -w")
    perf_record("data", "-e", "cpu-clock:u", "-F", "999", "--call-graph", "dwarf", program, 100,
                "turns", "inlined", "allocate")
    samples = read_samples("data")
    check_turns(samples)
    check_inlined(samples)


def test_a_table_of_an_unknown_version_is_told_of(plain):
    program = plain.with_name("unknown")
    shutil.copy(plain, program)
    magic = rb"[\xf0\xf1](?=\xff\xff\xff\0\0[\x01\x04]\x08)"
    program.write_bytes(re.sub(magic, b"\xf2", plain.read_bytes()))
    # Go's runtime refuses that table too.
    said = sonde("record", "--", program, status=2).stderr
    assert f"{program} is in Go, but its function table is not one of" in said
    assert "function table" not in sonde("record", "--", plain, 1).stderr


def test_aarch64(go):
    if not prefixes("go-nocgo"):
        pytest.skip("compiling Go's runtime for another CPU is left to `make test-runtimes`")
    if go.command not in ("go", prefixes("go-nocgo")[-1] / "bin/go"):
        pytest.skip("a guest is booted only for Debian's version and for the newest")
    guest.need("aarch64")
    program = go.build("aarch64", "-ldflags=-s -w", with_c=True, GOARCH="arm64",
                       CC=f"{guest.TRIPLETS['aarch64']}-gcc")
    pure = go.build("aarch64-pure", "-ldflags=-s -w", GOARCH="arm64")
    usual = " ".join(RECORD)
    runs = {"with_c": f"{usual} {program} {MILLISECONDS} {' '.join(SCENES + SCENES_WITH_C)}",
            "pure": f"{usual} {pure} {MILLISECONDS} allocate clock signal",
            # Short copies and a low rate, as the emulated recorder would cut the rest for overload.
            "switches": f"record -F 500 --call-graph dwarf,2048 {pure} 600 yield grow",
            "deep": f"record -F 100 {pure} 500 deep"}
    done = guest.run(
        " && ".join(f"sonde {words} && mv sonde.data /out/{name}" for name, words in runs.items()),
        "aarch64", files={program: program, pure: pure})
    check_stacks(read_samples(done.out / "pure"))
    check_switches(read_samples(done.out / "switches"))
    check_deep(read_samples(done.out / "deep"))
    samples = read_samples(done.out / "with_c")
    check_turns(samples)
    check_inlined(samples)
    test_a_panic_from_a_signal_has_the_faulting_function(samples)
    test_calls_from_c(go, samples)
