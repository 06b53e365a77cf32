"""JavaScript frames of a real Node, with no flag."""

import functools
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from attaching import finish, need_kernel_samples, recorder, started
from recording import ordinary_user
from runtime_support import need_known_node, prefixes, record_until_ready
from support import PROGRAMS, SONDE, compile_program, need, read_samples, run, sonde_json

SCRIPTS = PROGRAMS / "node"
RATE = ["-F", "999"]
NO_OPTIMISER = ["--no-opt", "--no-maglev"]
# A function is optimised before it runs on, so no test depends on how a compiler is scheduled.
AT_ONCE = "--no-concurrent-recompilation"
TIERS = {
    "ignition": [*NO_OPTIMISER, "--no-sparkplug", "--no-enable-lazy-source-positions"],
    "sparkplug": [*NO_OPTIMISER, "--always-sparkplug", "--no-enable-lazy-source-positions"],
    "maglev": [AT_ONCE, "--maglev", "--no-turbofan"],
    "turbofan": [AT_ONCE, "--no-maglev"],
    "turbofan without inlining": [AT_ONCE, "--no-maglev", "--no-turbo-inlining"],
}


@pytest.fixture(scope="module", params=[None, *prefixes("nodejs")],
                ids=lambda prefix: prefix.name if prefix else "default")
def node(request):
    if request.param:
        return request.param / "bin" / "node"
    need_known_node()
    return Path(run("node", "-p", "process.execPath").stdout.strip())


@functools.cache
def has_maglev(node):
    return run(node, "-p", "process.config.variables.v8_enable_maglev").stdout.strip() == "1"


def flags_for(node, tier):
    """Node 18 has no word for what it lacks."""
    return [flag for flag in TIERS[tier] if flag != "--no-maglev" or has_maglev(node)]


def record(*command, options=RATE):
    """Returns the samples with all their frames."""
    record_until_ready(options, command)
    return read_samples("sonde.data", "--native")


def script_frames(sample):
    return [frame for frame in sample["frames"] if frame["runtime"] == "v8"]


def names(sample):
    return [frame["symbol"] for frame in script_frames(sample)]


def under(samples, pattern, least=10):
    """The samples with a frame whose name matches. There must be some."""
    found = [sample for sample in samples
             if any(re.search(pattern, frame["symbol"] or "") for frame in sample["frames"])]
    assert len(found) >= least, f"{len(found)} of {len(samples)} samples are under {pattern}"
    return found


def assert_rooted_and_named(samples):
    cut = Counter(sample["stop"] for sample in samples if sample["stop"] != "root")
    assert sum(cut.values()) <= 2 + 0.01 * len(samples), cut
    frames = [frame for sample in samples for frame in script_frames(sample)]
    assert sum(bool(frame["symbol"]) for frame in frames) > 0.97 * len(frames)


def assert_callers_fit_callees(samples):
    for callee, caller in ("Builtin_JsonParse", "parsing"), ("JsonStringify", "printing"):
        found = under(samples, callee, least=30)
        callers = Counter(names(sample)[0] for sample in found if "round" in names(sample))
        assert set(callers) <= {caller, None} and callers[caller] > 0.9 * len(found), callers
    assert_rooted_and_named(under(samples, "^round$"))


def test_callers_that_switch_for_an_ordinary_user(node):
    with ordinary_user(SCRIPTS / "switcher.js", SCRIPTS / "work.js") as (directory, options):
        if subprocess.run(["test", "-x", node], **options).returncode:
            options = {"cwd": directory}  # this version is in a folder that only root can enter
        record_until_ready(RATE, [node, "switcher.js"], directory / SONDE.name, **options)
        samples = read_samples(directory / "sonde.data")
        spots = sonde_json("info", "-i", directory / "sonde.data")["blind"]
    assert_callers_fit_callees(samples)
    assert not [spot for spot in spots if "Node" in spot["meaning"]]
    frame = script_frames(under(samples, "^parsing$")[0])[0]
    assert frame["module"] == frame["file"] == str(directory / "switcher.js")


def test_callers_that_switch_when_attached(node):
    with started(node, SCRIPTS / "switcher.js", "attach") as child:
        with recorder(*RATE, "-p", child.pid) as recording:
            child.stdin.write("\n")
            child.stdin.flush()
            assert child.stdout.readline() == "ready\n"
            recording.send_signal(signal.SIGINT)
            finish(recording)
    assert_callers_fit_callees(read_samples("sonde.data"))


def call_graph():
    """For each function of calls.js, its lines; and for each call, the line that makes it."""
    lines = (SCRIPTS / "calls.js").read_text().splitlines()
    extents, calls, function = {}, {}, None
    for number, line in enumerate(lines, 1):
        if heading := re.match(r"function (\w+)", line):
            function = heading[1]
        elif function:
            calls.update({(function, word): number for word in re.findall(r"\w+", line)
                          if word in extents})
        if function:
            extents.setdefault(function, []).append(number)
        function = None if line == "}" else function
    return extents, calls


def assert_true_to_call_graph(samples, has_lines=True):
    extents, calls = call_graph()
    is_at_call = Counter()
    for sample in samples:
        frames = [frame for frame in script_frames(sample)
                  if frame["symbol"] in extents or not frame["symbol"]]
        for frame in frames:
            assert not frame["symbol"] or frame["line"] in extents[frame["symbol"]], frame
        for callee, caller in zip(frames, frames[1:]):
            if callee["symbol"] and caller["symbol"]:
                call = caller["symbol"], callee["symbol"]
                assert call in calls, [frame["symbol"] for frame in sample["frames"]]
                is_at_call[caller["line"] == calls[call]] += 1
    # The rest ran before V8 had made their positions.
    assert is_at_call[True] > 0.8 * sum(is_at_call.values()) or not has_lines
    assert_rooted_and_named(samples)


@pytest.mark.parametrize("tier", TIERS)
def test_every_frame_has_its_caller_and_line(node, tier):
    if tier == "maglev" and not has_maglev(node):
        pytest.skip("this Node is built without Maglev")
    samples = record(node, *flags_for(node, tier), SCRIPTS / "calls.js", 0.2,
                     options=["-F", "2999"])
    samples = under(samples, "^round$", least=100)
    assert_true_to_call_graph(samples, has_lines=tier != "maglev")
    inlined = sum(frame["inlined"] for sample in samples for frame in script_frames(sample))
    assert (inlined > 10) == (tier in ("maglev", "turbofan"))
    if tier == "ignition":
        under(samples, "^Builtins_.*Handler$", least=50)
        shown = {frame["symbol"] for sample in read_samples("sonde.data")
                 for frame in sample["frames"] if sample["stop"] == "root"}
        assert "middle" in shown
        assert not [name for name in shown if re.match("Builtins_(Interp|.*Handler$)", name or "")]


@pytest.fixture(scope="module")
def kinds(node, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kinds") / "a b"
    shutil.copytree(SCRIPTS, directory)
    record_until_ready(RATE, [node, "kinds.mjs"], cwd=directory)
    return directory, read_samples(directory / "sonde.data")


@pytest.mark.parametrize("name, caller", [
    ("(regexp)", "matching"), ("(wasm)", "counting"), ("area", "round"), ("größe𠮷", "round"),
    ("table.inferred", "round"), ("generator", "round"), ("inWorker", "repeat")])
def test_kinds_of_code(kinds, name, caller):
    samples = under(under(kinds[1], "^repeat$"), f"^{re.escape(name)}$", least=5)
    for sample in samples:
        after = names(sample)[names(sample).index(name):]
        assert next(other for other in after if other != name) in (caller, None)
    assert_rooted_and_named(samples)


def test_scripts_are_named_by_their_paths(kinds):
    directory, samples = kinds
    places = {frame["symbol"]: (frame["file"], frame["line"])
              for sample in samples for frame in script_frames(sample)}
    assert places["spin"][0] == str(directory / "kinds.mjs")
    assert places["evaluated"] == ("made-up.js", 11)


def test_off_cpu(node):
    need_kernel_samples()
    script = "function waiting() { Atomics.wait(cell, 0, 0, 20); }" \
        "const cell = new Int32Array(new SharedArrayBuffer(4));" \
        "for (let i = 0; i < 25; i++) waiting();" \
        f"require({str(SCRIPTS / 'work.js')!r}).handshake();"
    waits = [sample for sample in record(node, "-e", script, options=["--off-cpu"])
             if sample["event"] == "off-cpu"]
    for sample in under(waits, "^waiting$"):
        assert sample["stop"] == "root" and script_frames(sample)[0]["module"] == "[eval]"


@pytest.mark.parametrize("made", ["on use", "early"])
def test_script_that_takes_the_place_of_a_dead_one_does_not_lend_its_name(node, made):
    samples = record(node, "--expose-gc", "--no-compilation-cache", SCRIPTS / "churn.js", made)
    for callee, other in ("Builtin_JsonParse", "prints"), ("JsonStringify", "parses"):
        callers = [name or "" for sample in under(samples, callee) for name in names(sample)[:1]]
        assert len(callers) >= 10 and not [name for name in callers if name.startswith(other)]


def test_perf_map_and_copies_of_the_interpreter(node):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack",
             *flags_for(node, "ignition")]
    samples = under(record(node, *flags, SCRIPTS / "calls.js", 0.2), "^round$", least=50)
    Path(f"/tmp/perf-{samples[0]['pid']}.map").unlink()
    assert_true_to_call_graph(samples)


def test_builtins_that_are_copied(node):
    """V8 cannot map them from its file once its text has moved, and so copies them."""
    samples = under(record(node, "--use-largepages=on", "--no-opt", SCRIPTS / "calls.js", 0.2),
                    "^round$", least=50)
    assert_rooted_and_named(samples)
    called = [callee for sample in samples
              for callee, caller in zip(sample["frames"], sample["frames"][1:])
              if caller["runtime"] and not callee["runtime"] and not callee["kernel"]]
    builtins = [frame for frame in called if (frame["symbol"] or "").startswith("Builtins_")]
    assert len(builtins) > 0.5 * len(called) > 25


def changed_copy(node, change):
    """A command that runs Node with a changed copy of the file that holds V8."""
    libraries = re.findall(r"=> (\S*libnode\S*)", run("ldd", node).stdout)
    copy = Path("renamed").absolute()
    change(libraries[0] if libraries else node, copy)
    copy.chmod(0o755)
    return ["sh", "-c", f'LD_PRELOAD={copy} exec "$0" "$@"', node] if libraries else [copy]


def test_renamed_and_stripped(node):
    need("strip")
    command = changed_copy(node, lambda original, copy: run("strip", "-o", copy, original))
    samples = record(*command, "--no-opt", SCRIPTS / "calls.js", 0.2)
    Path("renamed").unlink()
    assert_true_to_call_graph(under(samples, "^round$", least=50), has_lines=False)
    assert len(under(samples, "^middle$")) > 0.5 * len(under(samples, "^round$"))


def test_unknown_build_keeps_native_frames(node):
    need("readelf", "nm")

    def claim_compressed_pointers(original, copy):
        address = int(re.search(r"(\w+) D v8dbg_TaggedSize\n", run("nm", "-D", original).stdout)[1],
                      16)
        data = re.search(r" \.data +\w+ +(\w+) (\w+)", run("readelf", "-SW", original).stdout)
        shutil.copy(original, copy)
        with open(copy, "r+b") as image:
            image.seek(address - int(data[1], 16) + int(data[2], 16))
            image.write(b"\4")

    command = changed_copy(node, claim_compressed_pointers)
    said = record_until_ready([], [*command, SCRIPTS / "calls.js", 0.1])
    samples = read_samples("sonde.data")
    Path("renamed").unlink()
    assert "a Node process has only native frames: its V8 has 32-bit or compressed" in said
    assert under(samples, "^node::") and not any(map(script_frames, samples))


def test_unknown_version_is_named():
    """A real V8 whose version is changed refuses its own snapshot, so this is only its symbols."""
    Path("v8.c").write_text("""
        #include <stdio.h>
        #include <time.h>
        int _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1;
        int main(void)
        {
            for (volatile int i = 0; i % 100000 || clock() < CLOCKS_PER_SEC / 20; i++);
            return puts("ready") + fflush(stdout) + getchar();
        }""")
    program = compile_program("v8", "-rdynamic", Path("v8.c").absolute())
    assert "only native frames: it has V8 99.1, and" in record_until_ready([], [program])
