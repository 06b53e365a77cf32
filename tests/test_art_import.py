"""Java and Kotlin in simpleperf's files: its perf.data, its protobuf trace, and R8's mapping."""

import random
import re
import struct
from pathlib import Path

import pytest

from support import CORPUS, read_samples, sonde, sonde_json

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")
APK, ART, LIBC = "/data/app/x/base.apk", "/apex/com.android.art/lib64/libart.so", "/lib/libc.so"
DEX, OAT, JIT = f"{APK}!/classes2.dex", "/data/app/x/oat/arm64/base.odex", "[JIT app cache]"


def names(sample):
    return [frame["symbol"] for frame in sample["frames"]]


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields):
    """Of pairs of a number and a value."""
    data = b""
    for number, value in fields:
        value = value.encode() if isinstance(value, str) else value
        data += (varint(number << 3 | 2) + varint(len(value)) + value if isinstance(value, bytes)
                 else varint(number << 3) + varint(value))
    return data


def trace(*stacks, times=None, events=None, more=(), meta=()):
    """Write `app.trace` in simpleperf's order. A stack is (path, symbol) pairs from the leaf."""
    files, records = {}, [(5, message((1, "cpu-clock:u"), (1, "sched:sched_switch"),
                                      (2, "com.example"), *meta))]
    for index, stack in enumerate(stacks):
        entries = []
        for path, symbol, *execution in stack:
            symbols = files.setdefault(path, [])
            if symbol and symbol not in symbols:
                symbols.append(symbol)
            entries.append((3, message((1, 0x1234), (2, list(files).index(path)),
                                       (3, symbols.index(symbol) if symbol else -1),
                                       *((4, kind) for kind in execution))))
        records.append((1, message((1, times[index] if times else index + 1), (2, 11), *entries,
                                   (4, 250), (5, events[index] if events else 0))))
    records += more
    records += [(3, message((1, index), (2, path), *((3, "demangled") for _ in symbols),
                            *((4, symbol) for symbol in symbols)))
                for index, (path, symbols) in enumerate(files.items())]
    records += [(4, message((1, tid), (2, 10), (3, name)))
                for tid, name in [(11, "worker"), (10, "com.example")]]
    data = b"".join(struct.pack("<I", len(body)) + body for body in map(message, records))
    Path("app.trace").write_bytes(b"SIMPLEPERF\1\0" + data + bytes(4))
    return "app.trace"


@needs_corpus
def test_an_apps_stacks_have_the_frames_that_simpleperf_shows():
    blocks = (CORPUS / "text/perf_display_bitmaps.perf-script").read_text().strip().split("\n\n")
    samples = read_samples(CORPUS / "simpleperf/perf_display_bitmaps.data")
    assert len(blocks) == len(samples) == 525
    for block, sample in zip(blocks, samples):
        theirs = re.findall(r"^\t *\w+ (.*) \((.*)\)$", block, re.MULTILINE)
        assert len(theirs) == len(sample["frames"]), block
        for (name, path), frame in zip(theirs, sample["frames"]):
            is_java = path.endswith((".jar", ".dex", ".vdex", ".oat", ".odex", "cache]"))
            if is_java and "jni_trampoline" not in name and "[+" not in name:
                assert (frame["symbol"], frame["runtime"]) == (name, "art")
            elif not is_java:
                assert (frame["module"], frame["runtime"]) == (path, None)


@needs_corpus
def test_jit_code_is_in_the_module_of_its_method():
    path = CORPUS / "simpleperf/perf_with_jit_symbol.data"
    rows = sonde_json("report", "--sort", "module", path)["rows"]
    assert rows[0]["module"].endswith("/base.vdex")
    assert not [row for row in rows if "_jit_" in row["module"]]
    assert any(ART in frame["module"] for sample in read_samples(path, "--native")
               for frame in sample["frames"])


def test_a_method_is_one_function_however_it_is_run():
    path = trace([(DEX, "a.B.run")], [(JIT, "a.B.run")], [(OAT, "void a.B.run(int, long)")],
                 [(f"{APK}!/classes.dex", "a.C.go")], [(JIT, "a.D.one")],
                 [("/data/local/tmp/TemporaryFile-x", "a.D.two", 2)], [(OAT, None)],
                 [(f"{APK}!/lib/arm64-v8a/libgame.so", "_Z4drawv")])
    assert [(frame["symbol"], frame["module"], frame["runtime"])
            for sample in read_samples(path) for frame in sample["frames"]] == [
        *[("a.B.run", APK, "art")] * 3, ("a.C.go", APK, "art"), ("a.D.one", "[JIT cache]", "art"),
        ("a.D.two", "[JIT cache]", "art"), (None, OAT, None),
        ("draw()", f"{APK}!/lib/arm64-v8a/libgame.so", None)]


def test_only_the_frames_that_run_methods_are_hidden():
    stacks = [[(LIBC, "memcpy"), (ART, "Copy"), (ART, "Thread_sleep"), (OAT, "art_jni_trampoline"),
               (DEX, "a.B.run"), (ART, "Execute"), (LIBC, "start")],
              [(ART, "Sweep"), (ART, "Collect"), (LIBC, "start")],
              [(JIT, "a.B.run"), (JIT, "a.B.run"), (ART, "osr_stub"), (DEX, "a.B.run")]]
    path = trace(*stacks)
    assert [names(sample) for sample in read_samples(path)] == [
        ["memcpy", "Thread_sleep", "a.B.run", "start"], ["Sweep", "Collect", "start"],
        ["a.B.run", "a.B.run"]]
    assert [names(sample) for sample in read_samples(path, "--native")] == [
        [symbol for _, symbol in stack] for stack in stacks]


def test_a_trace_has_its_threads_losses_and_waits_in_time_order():
    stack = [("[kernel.kallsyms]", "schedule"), (LIBC, "read")]
    path = trace(stack, stack, stack, stack, times=[5000, 1000, 4000, 9], events=[0, 1, 1, 7],
                 meta=[(6, 1)], more=[(6, message((1, 0), (2, 1001), (3, 11))),
                                      (6, message((1, 1), (2, 1200), (3, 10))),
                                      (6, message((1, 1), (2, 1700), (3, 11))),
                                      (2, message((1, 4), (2, 6)))])
    samples = read_samples(path)
    assert [(sample["event"], sample["period"]) for sample in samples] == [
        ("sched:sched_switch", 700), ("sched:sched_switch", 1000), ("cpu-clock:u", 250)]
    assert {(sample["pid"], sample["tid"], sample["comm"]) for sample in samples} == {
        (10, 11, "worker")}
    assert [frame["kernel"] for frame in samples[0]["frames"]] == [True, False]
    info = sonde_json("info", path)
    assert (info["losses"]["ring"], info["losses"]["unknown_record"]) == (6, 1)
    assert info["properties"]["app_package_name"] == "com.example" and not info["interrupted"]


def test_a_cut_or_damaged_trace_gives_results_or_a_message():
    path = Path(trace(*[[(JIT, "a.B.run", 2), (ART, "Execute"), (DEX, "a.B.go", 1)]] * 3))
    data = path.read_bytes()
    path.write_bytes(data[:-9])
    info = sonde_json("info", path)
    assert info["interrupted"] and info["samples"] == 3
    path.write_bytes(data[:16] + b"\x0f" + data[17:])
    assert "is damaged at offset 12" in sonde("info", path, status=1).stderr
    path.write_bytes(data[:10] + b"\2" + data[11:])
    assert "of version 2" in sonde("info", path, status=1).stderr
    chance = random.Random(1)
    for _ in range(25):
        damaged = bytearray(data)
        damaged[chance.randrange(12, len(data))] = chance.choice([0, 255, chance.randrange(256)])
        path.write_bytes(damaged)
        done = sonde("export", "-f", "folded", path, status=None)
        assert done.returncode == 0 or (done.returncode == 1 and "app.trace" in done.stderr)


def test_a_mapping_restores_names_and_guesses_none():
    Path("mapping.txt").write_text("""# compiler: R8\r
com.game.Level -> a.a:\r
# {"id":"sourceFile","fileName":"Level.kt"}
    int score -> a
    1:3:int com.game.Maths.clamp(int):7:9 -> a
    1:3:void tick():20 -> a
    4:6:void tick():21:23 -> a
    1:1:void load(int):30:30 -> b
    2:2:void save(long):40:40 -> b
    1:2:void com.game.Moved.here():5:6 -> c
    1:2:void here():0 -> c
      # {"id":"com.android.tools.r8.synthesized"}
    void plain() -> d
""")
    expected = {"a.a.a": "com.game.Level.tick", "a.a.b": "com.game.Level.save|load",
                "a.a.c": "com.game.Moved.here", "a.a.<init>": "com.game.Level.<init>",
                "a.a.d [DEDUPED]": "com.game.Level.plain [DEDUPED]", "a.b.a": "a.b.a"}
    path = trace([*((OAT, name) for name in expected), (LIBC, "a.a.a")])
    (sample,) = read_samples(path, "--mapping", "mapping.txt")
    assert names(sample) == [*expected.values(), "a.a.a"]
    assert read_samples(path, "--mapping", "mapping.txt", "--symbol", "*Level.tick")
    Path("seeds.txt").write_text("# kept\ncom.game.Level\n")
    assert "seeds.txt:2: " in sonde("report", path, "--mapping", "seeds.txt", status=1).stderr
    assert "cannot open" in sonde("report", path, "--mapping", "absent", status=1).stderr
