"""Exports for other people's viewers, which must see the stacks and totals that Sonde sees."""

import functools
import http.server
import json
import os
import re
import struct
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pytest

import export_readers as readers
import perf_files as perf
from configs import wait_for
from perf_files import comm, file_mode, mmap, record, sample, trailer, words
from support import (BUILD, CORPUS, ROOT, SANITIZED, TIMEOUT, compile_program, need,
                     read_samples, run, sonde, sonde_json)

READERS = {"pprof": readers.pprof_stacks, "perfetto": readers.perfetto_stacks,
           "firefox": readers.firefox_stacks, "speedscope": readers.speedscope_stacks}
SPEEDSCOPE = ((BUILD.parent if SANITIZED else BUILD)
              / "speedscope/node_modules/speedscope/dist/release")
FIREFOX_PROFILER = ((BUILD.parent if SANITIZED else BUILD) / "firefox-profiler/node_modules"
                    / "@firefox-devtools/profiler-cli/dist/profiler-cli.js")
HOSTILE = b'</script>"q";\\\n\x1b[2J\xe2\x82'


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    program = compile_program(directory / "two_leaves", "two_leaves.c", "-g")
    sonde("record", "-F", "2000", "-o", directory / "recorded", "--", "sh", "-c",
          f"{program} 60 & {program} 100; wait")
    (directory / "folded").write_text("main;f(int, char) 70\nmain 5\n[copy_ended];f(int, char) 2\n")

    # Hostile names, a deep stack and each kind of loss, in simpleperf's dialect for its symbols.
    table = b"/absent/" + HOSTILE + b"\0" + struct.pack("<IQIQI", 2, 0, 1, 0, 99) + HOSTILE + b"\0"
    (directory / "hostile").write_bytes(file_mode(
        [comm(1, HOSTILE), mmap(1, b"/absent/" + HOSTILE, 0x10000), sample(2, 0x10001, 0x10002),
         sample(3, *[0x10001] * 300), record(2, words(perf.EVENT_ID, 30) + trailer(5)),
         record(13, words(4) + trailer(6))],
        features={128: struct.pack("<I", len(table)) + table,
                  129: b"record_stat\0userspace_lost_samples=3\0"}))
    return directory


def export(path, name, *options):
    sonde("export", "--format", name, "-o", name, path, *options)
    return Path(name)


def own_stacks(path, *options):
    stacks = Counter()
    for line in sonde("export", "-f", "folded", "--root", "none", path,
                      *options).stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        first, *rest = stack.split(";")
        if "\\x3b" in first:
            first = first[1:].replace("\\x3b", ":")
        stacks[(first, *rest)] += int(count)
    assert stacks
    return stacks


def without_semicolons(stacks):
    return {tuple(name.replace(";", ":") for name in stack): count
            for stack, count in stacks.items()}


def corpus_file(name):
    if not CORPUS.is_dir():
        pytest.skip("../shared/corpus is absent")
    return CORPUS / name


def samply_import(path):
    need("samply")
    run("samply", "import", "--save-only", "-o", "samply.json", path)
    return json.loads(Path("samply.json").read_bytes())


@pytest.mark.parametrize("source", ["recorded", "folded", "hostile", "android"])
@pytest.mark.parametrize("name", READERS)
def test_a_reader_sees_every_stack(inputs, name, source):
    path = (corpus_file("simpleperf/perf_with_jit_symbol.data") if source == "android"
            else inputs / source)
    assert without_semicolons(READERS[name](export(path, name))) == own_stacks(path)


@pytest.mark.parametrize("name", [*READERS, "perf"])
def test_an_empty_selection_is_a_valid_file(inputs, name):
    path = export(inputs / "recorded", name, "--comm", "nobody")
    assert not READERS.get(name, read_samples)(path)


@pytest.mark.parametrize("name", ["pprof", "firefox", "speedscope"])
def test_losses_are_told(inputs, name):
    path = export(inputs / "hostile", name)
    text = readers.pprof(path, "-comments") if name == "pprof" else path.read_text()
    assert "30 samples lost: a ring was full" in text and "3 samples lost: unwinding" in text


def test_pprof_has_time_and_threads(inputs):
    samples = read_samples(inputs / "recorded")
    raw = readers.pprof(export(inputs / "recorded", "pprof"), "-raw")
    assert re.search(r"^samples/count (cpu/nanoseconds|cycles\w*/count)\[dflt\]$", raw, re.M)
    periods = Counter()
    for period, tid in re.findall(r"^ +\d+ +(\d+): .*\n.* tid:\[(\d+)\]", raw, re.M):
        periods[int(tid)] += int(period)
    assert periods == {tid: sum(one["period"] for one in samples if one["tid"] == tid)
                       for tid in {one["tid"] for one in samples}}


def test_pprof_prints_no_escape(inputs):
    raw = readers.pprof(export(inputs / "hostile", "pprof"), "-raw")
    assert "</script>" in raw and "\x1b" not in raw


def test_time_off_the_cpu_stays_apart_and_is_weighed():
    path = corpus_file("simpleperf/perf_with_trace_offcpu_v2.data")
    top = readers.pprof(export(path, "pprof"), "-top", "-sample_index=off_cpu", "-unit=ns")
    assert " of 344124304ns total" in top
    profiles = json.loads(export(path, "speedscope", "--root", "none").read_bytes())["profiles"]
    assert [(one["unit"], one["endValue"]) for one in profiles] == [
        ("none", 208), ("nanoseconds", 344124304)]
    threads = json.loads(export(path, "firefox", "--root", "process").read_bytes())["threads"]
    assert [(one["samples"]["weightType"], round(sum(one["samples"]["weight"]), 6))
            for one in threads] == [("samples", 208), ("tracing-ms", 344.124304)]
    lines = perf.perf_script(export(path, "perf"), "period,event")
    assert sum(int(period) for period, event in lines if event == "off-cpu:") == 344124304


def test_perfetto_counts_losses_and_makes_no_sample_of_them(inputs):
    packets = readers.perfetto_packets(export(inputs / "hostile", "perfetto"))
    samples = [one for packet in packets for one in packet["sample"]]
    assert sum(sum(one["records_lost"]) for one in samples) == 37
    # The trace processor makes a row of every packet but these, and takes no tid for thread 0.
    assert [one["tid"] for one in samples if not sum(one["records_lost"])] == [[10], [10]]
    [thread] = packets[0]["process_tree"][0]["threads"]
    assert thread["name"][0].decode().startswith("</script>") and thread["tgid"] == [10]


def test_perfetto_has_running_totals_for_a_group(inputs):
    perf.perf_record("in", "-e", "{cpu-clock,page-faults}:Su", "-c", "500000", "--sample-cpu",
                     inputs / "two_leaves", "30")
    expected, found = {}, {}
    for one in read_samples("in"):
        period, faults = expected.get(one["cpu"], (0, 0))
        expected[one["cpu"]] = (period + one["period"], faults + one["counters"][0]["value"])
    packets = readers.perfetto_packets(export("in", "perfetto"))
    for one in (one for packet in packets for one in packet["sample"]):
        found[one["cpu"][0]] = (*one["count"], *one["follower_counts"])
    assert found and found == expected
    assert b"page-faults" in packets[1]["defaults"][0]["sampling"][0]["followers"][0]["name"][0]


def test_perfetto_has_the_shard_and_skips_samples_outside_it(inputs):
    sonde("record", "--shards", "1000003", "--shard", "0", "--", inputs / "two_leaves", "30")
    packets = readers.perfetto_packets(export("sonde.data", "perfetto"))
    [sampling] = [one["sampling"][0] for packet in packets for one in packet["defaults"]]
    assert (sampling["shard_count"], sampling["chosen_shard"]) == ([1000003], [0])
    assert sum(one["skipped"] == [4] for packet in packets
               for one in packet["sample"]) == sonde_json("info")["stops"]["out_of_scope"]


def test_perf_shows_each_sample_with_its_names(inputs):
    need("perf")
    samples = read_samples(inputs / "recorded", "--no-inline")
    path = export(inputs / "recorded", "perf")
    blocks = run("perf", "script", "-i", path, "--no-inline", "--ns", "-F",
                 "comm,tid,time,period,ip,sym").stdout.strip().split("\n\n")
    assert len(blocks) == len(samples)
    own = {"first_leaf", "second_leaf", "both_leaves", "main"}
    for block, one in zip(blocks, samples):
        head, *frames = [line.split() for line in block.splitlines()]
        time = "%d.%09d:" % divmod(one["time_ns"], 10**9)
        assert head == [one["comm"], str(one["tid"]), time, str(one["period"])]
        assert [frame[1] if frame[1] in own else None for frame in frames] == [
            frame["symbol"] if frame["symbol"] in own else None for frame in one["frames"]]
    assert sum("first_leaf" in block for block in blocks) > len(blocks) / 4


@pytest.mark.parametrize("source", ["recorded", "folded", "hostile"])
def test_perf_report_gives_the_totals(inputs, source):
    need("perf")
    info = sonde_json("info", inputs / source)
    report = run("perf", "report", "-i", export(inputs / source, "perf"), "--stdio", "-n", "-g",
                 "none", "--no-children", "--sort", "sym,comm").stdout
    rows = re.findall(r"^ +[\d.]+% +(\d+) +\[.\] (.*)", report, re.M)
    assert sum(int(count) for count, _ in rows) == info["samples"]
    assert f"Total Lost Samples: {info['lost']}\n" in report and "\x1b" not in report
    assert source != "folded" or (rows[0][0], rows[0][1][:12]) == ("72", "f(int, char)")
    assert sonde_json("info", "perf")["lost"] == info["lost"]


@pytest.mark.parametrize("name", ["perf/perf.data.callgraph-3.8", "perf/perf.data.i686-3.4",
                                  "simpleperf/perf_with_tracepoint_event.data"])
def test_a_foreign_recording_comes_back_from_perf_data(name):
    def essence(path):
        return [(one["time_ns"], one["tid"], one["comm"], one["event"], one["period"],
                 [frame["kernel"] or frame["address"] for frame in one["frames"]])
                for one in read_samples(path)]
    need("perf")
    original = essence(corpus_file(name))
    assert essence(export(CORPUS / name, "perf")) == original
    assert len(perf.perf_script("perf", "tid")) == len(original)


def test_samply_imports_the_perf_export(inputs):
    threads = samply_import(export(inputs / "recorded", "perf"))["threads"]
    counts = Counter()
    for thread in threads:
        counts[int(float(thread["tid"]))] += thread["samples"]["length"]
    assert +counts == Counter(one["tid"] for one in read_samples(inputs / "recorded"))
    assert any("two_leaves" in thread["stringArray"] and thread["samples"]["length"]
               for thread in threads)


def test_firefox_tables_have_the_columns_that_samply_writes(inputs):
    theirs = samply_import(export(inputs / "recorded", "perf"))
    ours = json.loads(export(inputs / "recorded", "firefox").read_bytes())
    if theirs["meta"]["preprocessedProfileVersion"] != ours["meta"]["preprocessedProfileVersion"]:
        pytest.skip("this samply writes another version of the format")
    model = theirs["threads"][0]
    for thread in ours["threads"]:
        assert model.keys() - thread.keys() <= {"showMarkersInTimeline"}
        for name, table in thread.items():
            if isinstance(table, dict):
                assert model[name].keys() == table.keys()
                assert {len(column) for column in table.values()
                        if isinstance(column, list)} == {table["length"]}


@pytest.mark.parametrize("name", ["perf", "perfetto"])
def test_a_count_too_large_to_repeat_is_refused(name):
    assert "limit" in sonde("export", "-f", name, "-o", name, "-i", "-", input="a;b 99000000000\n",
                            status=1).stderr


@pytest.fixture
def speedscope_url(tmp_path):
    if not SPEEDSCOPE.is_dir():
        pytest.skip("speedscope is not installed: `make test` gets it where npm is present")
    (tmp_path / "app").symlink_to(SPEEDSCOPE)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/app/index.html"
        server.shutdown()


def test_speedscope_shows_the_totals_in_a_browser(inputs, speedscope_url, monkeypatch):
    need("chromium-headless-shell", "chromedriver")
    pytest.importorskip("selenium")
    monkeypatch.syspath_prepend(ROOT / "bench")
    import browser
    from selenium.webdriver.support.wait import WebDriverWait
    sources = [inputs / "recorded", inputs / "hostile"]
    export(sources[0], "speedscope", "--root", "none").rename("0.json")
    export(sources[1], "speedscope").rename("1.json")
    with browser.start("--enable-unsafe-swiftshader") as driver:
        for index, source in enumerate(sources):
            driver.get(f"{speedscope_url}?{index}#profileURL=/{index}.json&view=sandwich")
            cells = WebDriverWait(driver, TIMEOUT, 0.05).until(lambda _: driver.execute_script(
                "return [...document.querySelectorAll('tr')].filter(row => row.querySelector('td'))"
                ".map(row => [...row.cells].map(cell => cell.textContent))"))
            shown = {name: tuple(int(cell.split()[0].replace(",", "")) for cell in (own, total))
                     for total, own, name in cells}
            row = sonde_json("report", source)["rows"][0]
            name = row["symbol"].translate({10: "\ufffd", 27: "\ufffd"})
            assert shown[name] == (row["self"], row["total"])


def test_the_firefox_profiler_loads_the_export_and_has_each_threads_cpu_time(inputs):
    need("node")
    if not FIREFOX_PROFILER.exists():
        pytest.skip("profiler-cli is not installed: `make test` gets it where npm is present")
    periods = {}
    for one in read_samples(inputs / "recorded"):
        periods.setdefault(one["tid"], []).append(one["period"])
    path = export(inputs / "recorded", "firefox").rename("profile.json")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sessions:
        profiler = functools.partial(run, "node", FIREFOX_PROFILER, env={
            **os.environ, "PROFILER_CLI_SESSION_DIR": sessions})

        def ask(*words):
            done = profiler(*words, "--json", status=None)
            return not done.returncode and json.loads(done.stdout)

        # It gives its daemon 500 ms to listen, and that goes on starting afterwards.
        profiler("load", path, status=None)
        try:
            info = wait_for(lambda: ask("profile", "info", "--all"))
        finally:
            profiler("stop", status=None)
    # It counts a thread's time between its samples, so not that before the first.
    assert {thread["tid"]: thread["cpuMs"] for process in info["processes"]
            for thread in process["threads"]} == pytest.approx(
        {tid: sum(own[1:]) / 1e6 for tid, own in periods.items()}, abs=0.01)
