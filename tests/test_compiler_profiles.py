"""`export --format llvm-sample` and `bolt`, judged by LLVM's own tools."""

import os
import platform
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import perf_files as perf
import pytest
from namesakes import build_helpers
from recording import record
from support import PROGRAMS, compile_program, need, run, sonde, sonde_json

FLAGS = ["-gline-tables-only", "-fdebug-info-for-profiling", "-Wl,-q,--build-id"]
LLVM = Path("/usr/lib/llvm-19/bin")
needs_llvm_19 = pytest.mark.skipif(
    not all((LLVM / tool).exists() for tool in ("llvm-bolt", "llvm-profgen")),
    reason="LLVM 19 with BOLT is not installed: run `tools/deps.sh optional/pgo`")
TURNS, LOAD_ADDRESS = 2048, 0x550000000000
BRANCH_STACK, ANY_BRANCH, CALLS_ONLY, MMAP2 = 1 << 11, 1 << 3, 1 << 4, 10
SOURCE = (PROGRAMS / "branchy.c").read_text().splitlines()


def offset(function, text):
    start = next(i for i, line in enumerate(SOURCE) if f"void {function}(" in line)
    return next(i for i, line in enumerate(SOURCE[start:]) if text in line)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("pgo") / "app", "branchy.c", *FLAGS,
                           compiler="clang")


@pytest.fixture(scope="module")
def sampled(app):
    record(app, "60000000", options=["-F", "5000"], output=app.parent / "sampled")
    return app.parent / "sampled"


def write_branch_stacks(path, app, branches, kind=ANY_BRANCH):
    """As a PMU would have: 32 in a sample. Each shares one with the next, so no run is missed."""
    start, size = (int(number, 16) for number in re.search(
        r"LOAD +(\w+) \w+ \w+ (\w+) \w+ R E", run("readelf", "-lW", app).stdout).groups())
    records = [perf.comm(1, "app"), perf.record(
        MMAP2, struct.pack("<ii", 10, 10) + perf.words(LOAD_ADDRESS + start, size, start)
        + struct.pack("<IIQQII", 0, 0, app.stat().st_ino, 0, 5, 2) + perf.padded(str(app))
        + perf.trailer(1), perf.USER)]
    for first in range(0, len(branches) - 1, 31):
        entries = [(LOAD_ADDRESS + source, LOAD_ADDRESS + target, 2)
                   for source, target in reversed(branches[first:first + 32])]
        records.append(perf.record(
            9, perf.words(perf.EVENT_ID, entries[0][1]) + struct.pack("<ii", 10, 10)
            + perf.words(2 + first, 1000, len(entries), *sum(entries, ())), perf.USER))
    attr = bytearray(perf.attr(kind=0, fields=perf.USUAL & ~perf.CALLCHAIN | BRANCH_STACK))
    attr[72:80] = perf.words(kind)
    path.write_bytes(perf.file_mode(records, [bytes(attr)]))
    return path


@pytest.fixture(scope="module")
def branches(app):
    """Those that the program took, by single steps: few machines have branch stacks."""
    if platform.machine() != "x86_64":
        pytest.skip("the program steps through itself only on x86-64")
    listing = run("objdump", "-d", "--no-show-raw-insn", "-j", ".text", app).stdout
    main = int(re.search(r"(\w+) <main>:", listing)[1], 16)
    addresses = [int(address, 16) for address in re.findall(r"^ +(\w+):\t", listing, re.M)]
    following = dict(zip(addresses, [*addresses[1:], None]))
    steps = [int(word) + main for word in run(app, TURNS, "step").stdout.split()]
    return [(source, target) for source, target in zip(steps, steps[1:])
            if source in following and target in following and following[source] != target]


@pytest.fixture(scope="module")
def traced(app, branches):
    return write_branch_stacks(app.parent / "traced", app, branches)


def export(name, path, *options, **run_options):
    return sonde("export", "--format", name, "-o", name, path, *options, **run_options)


def read_profile(path):
    """The count and the call targets of each place, as (FUNCTION, LINE, INLINED, LINE, ...)."""
    need("llvm-profdata")
    text = run("llvm-profdata", "merge", "--sample", "--text", path, "-o", "-").stdout
    places, context = {}, []
    for line in text.splitlines():
        depth, (first, *rest) = len(line) - len(line.lstrip()), line.split()
        if not depth:
            name, _, head = first.split(":")
            context, places[name, "head"] = [name], (int(head), {})
        elif rest[0].isdigit():
            targets = {name: int(count) for name, count in (one.split(":") for one in rest[1:])}
            places[(*context[:2 * depth - 1], first[:-1])] = int(rest[0]), targets
        else:
            context[2 * depth - 1:] = [first[:-1], rest[0].split(":")[0]]
    return places


def on_line(places, function, text):
    return {place: value for place, value in places.items()
            if place[0] == function and place[1].split(".")[0] == str(offset(function, text))}


def test_clang_applies_every_record_of_plain_samples(app, sampled):
    assert f"the profile is for {app}" in export("llvm-sample", sampled).stderr
    said = run("clang", "-O2", "-D_GNU_SOURCE", *FLAGS[:2], "-fprofile-sample-use=llvm-sample",
               "-Rpass-analysis=sample-profile", "-mllvm",
               "-sample-profile-check-sample-coverage=90", "-c", PROGRAMS / "branchy.c").stderr
    assert "warning" not in said
    assert re.search(rf"Applied [1-9]\d* samples from profile \(offset: {offset('mix', '* 31')}\)",
                     said)
    assert re.search(r"Applied [1-9]\d* samples from profile \(offset: \d+\.\d+\)", said)
    places = read_profile("llvm-sample")
    assert [*on_line(places, "work", "abort").values()] == [(0, {})]
    assert len({place[1] for place in on_line(places, "work", "mix(") if "mix" in place}) == 2


def test_branch_stacks_give_the_true_counts(app, traced):
    export("llvm-sample", traced, "--binary", app)
    places = read_profile("llvm-sample")
    inlined = on_line(places, "work", "mix(")
    assert sorted(count for place, (count, _) in inlined.items()
                  if place[2:] == ("mix", str(offset("mix", "* 31")))) == [TURNS / 4, TURNS * 3 / 4]
    assert 2 <= places["rare", "head"][0] <= 4
    assert max(count for count, _ in on_line(places, "work", "+= 3").values()) == TURNS
    [(count, targets)] = [value for value in on_line(places, "work", "by_parity").values()]
    # A branch that two samples share counts twice.
    assert count == TURNS and targets == pytest.approx({"even": TURNS / 2, "odd": TURNS / 2}, 0.1)
    assert places["even", "head"][0] == targets["even"]


@needs_llvm_19
def test_they_are_llvm_profgens(app, traced):
    need("perf")
    Path("script").write_text(run("perf", "script", "-f", "-i", traced, "-F", "ip,brstack",
                                  "--show-mmap-events").stdout)
    run(LLVM / "llvm-profgen", "--perfscript=script", f"--binary={app}", "--format=text",
        "--output=theirs")
    export("llvm-sample", traced)
    ours, theirs = read_profile("llvm-sample"), read_profile("theirs")
    assert len(theirs) > 15
    # It also has line 0, and a call from a function that did not run.
    theirs = {place: value for place, value in theirs.items() if value[0] and place[0] != "main"
              and not (place[1].isdigit() and int(place[1]) > len(SOURCE))}
    for place, (count, targets) in theirs.items():
        assert (max(ours[place][0], sum(targets.values())), ours[place][1]) == (count, targets)


def test_a_filtered_branch_stack_counts_as_a_plain_sample(app, branches):
    export("bolt", write_branch_stacks(Path("calls"), app, branches, CALLS_ONLY))
    assert Path("bolt").read_text().startswith("no_lbr")


def test_bolts_profile_has_each_sample_under_its_symbol(app, sampled):
    export("bolt", sampled)
    header, *lines = Path("bolt").read_text().splitlines()
    counts = Counter()
    for _, name, _, count in map(str.split, lines):
        counts[name] += int(count)
    rows = {row["symbol"]: row["self"]
            for row in sonde_json("report", sampled, "--no-inline")["rows"]}
    assert header == "no_lbr cycles"
    assert (counts["work"], counts["even/1"]) == (rows["work"], rows["even"])


def read_fdata(path):
    counts = Counter()
    for *place, count in map(str.split, Path(path).read_text().splitlines()):
        if count.isdigit():
            counts[tuple(re.sub("/.*", "", word) for word in place[:6])] += int(count)
    return counts


def optimise(app):
    said = run(LLVM / "llvm-bolt", app, "-o", "bolted", "-data=bolt", "-reorder-blocks=ext-tsp",
               "-reorder-functions=cdsort", "-split-functions")
    run("./bolted", "0", "0")
    assert "invalid (possibly stale)" not in said.stdout + said.stderr
    return int(re.search(r"(\d+) out of \d+ functions in the binary", said.stdout)[1])


@needs_llvm_19
def test_bolt_takes_samples_as_from_perf2bolt(app, sampled):
    need("perf")
    export("perf", sampled, "--no-callchain")
    run(LLVM / "perf2bolt", "-nl", "-p", "perf", "-o", "theirs", app)
    export("bolt", sampled)
    ours = read_fdata("bolt")
    assert ours == {place: count for place, count in read_fdata("theirs").items()
                    if "@PLT" not in place[1]}
    assert optimise(app) == len({place[1] for place in ours}) >= 3


@needs_llvm_19
def test_bolt_takes_branches_as_from_perf2bolt(app, traced):
    need("perf")
    run(LLVM / "perf2bolt", "-p", traced, "--ignore-build-id", "-o", "theirs", app)
    export("bolt", traced)
    assert read_fdata("bolt") == read_fdata("theirs")
    assert optimise(app) == 5


@needs_llvm_19
def test_bolt_tells_static_namesakes_apart():
    build_helpers("-Wl,-q")
    record("./app", "0.05", "0.05")
    export("bolt", "sonde.data")
    assert {"helper/1", "helper/2"} <= set(Path("bolt").read_text().split())
    assert optimise("app") >= 2


def test_perf_reads_the_form_without_call_chains(sampled):
    need("perf")
    export("perf", sampled, "--no-callchain")
    assert "CALLCHAIN" not in run("perf", "evlist", "-v", "-i", "perf").stdout
    names = Counter(line[-1] for line in perf.perf_script("perf", "ip,sym"))
    rows = sonde_json("report", sampled, "--no-inline")["rows"]
    assert names["work"] == next(row["self"] for row in rows if row["symbol"] == "work")


def test_a_stripped_program_is_named_by_its_unstripped_copy(app):
    run("strip", "-o", "stripped", app)
    record("./stripped", "10000000")
    assert "unstripped" in export("bolt", "sonde.data", status=1).stderr
    os.remove("stripped")
    assert "not at hand" in export("bolt", "sonde.data", status=1).stderr
    export("llvm-sample", "sonde.data", "--binary", app)
    assert ("work", "head") in read_profile("llvm-sample")


@pytest.mark.parametrize("flags", [[], ["-gline-tables-only"]])
def test_a_build_without_declarations_is_refused(flags):
    record(compile_program("app", "branchy.c", *flags, compiler="clang"), "10000000")
    assert "-fdebug-info-for-profiling" in export("llvm-sample", "sonde.data", status=1).stderr
    assert not Path("llvm-sample").exists()


def test_the_wrong_binary_is_refused(app, sampled):
    assert "not a build that was sampled" in export("bolt", sampled, "--binary",
                                                    shutil.which("true"), status=1).stderr
    assert "no sample" in export("bolt", sampled, "--comm", "nobody", status=1).stderr
    assert "is for --format" in export("pprof", sampled, "--binary", app, status=2).stderr
