"""Recordings that other people made, with the answers that their projects give for them."""

import csv
import re
from collections import Counter
from pathlib import Path

import pytest

from support import CORPUS, read_samples, sonde_json

pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")


def simpleperf_samples(name, *options):
    return read_samples(CORPUS / "simpleperf" / name, *options)


def symbols(samples):
    return {frame["symbol"] for sample in samples for frame in sample["frames"]}


def test_every_recording_gives_its_counts_events_and_machine():
    with open(CORPUS / "expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        info = sonde_json("info", CORPUS / row["file"])
        events = ",".join(event["name"] for event in info["events"])
        found = (info["samples"], info["processes"], events.replace("cpu-cycles", "cycles"),
                 info["interrupted"], info["losses"]["unknown_record"])
        assert found == (int(row["samples"]), int(row["pids"]),
                         row["events"].replace("cpu-cycles", "cycles"), False, 0), row["file"]
        assert row["arch"] in ("unrecorded", info["properties"]["arch"]), row["file"]


def test_the_oldest_symbol_tables_give_names():
    assert {"main", "func2(int, int)"} <= symbols(simpleperf_samples("perf_with_symbols.data"))


def test_a_module_at_a_hidden_address_claims_no_sample():
    assert [frame["module"] for sample in simpleperf_samples("perf.data")
            for frame in sample["frames"] if frame["kernel"]] == ["[kernel.kallsyms]"]


def test_the_earliest_files_take_a_kallsyms():
    addresses = {frame["address"] for sample in simpleperf_samples("perf.data")
                 for frame in sample["frames"] if frame["kernel"]}
    Path("kallsyms").write_text("".join(f"{address[2:]} T FakeKernelSymbol\n"
                                        for address in addresses))
    samples = simpleperf_samples("perf.data", "--kallsyms", "kallsyms")
    assert "FakeKernelSymbol" in symbols(samples)


def test_time_off_the_cpu_lasts_until_the_thread_is_back():
    samples = [sample for sample in simpleperf_samples("perf_with_trace_offcpu_v2.data")
               if sample["period"]]
    for event, total in [("cpu-clock", (208, 52000000)), ("sched:sched_switch", (91, 344124304))]:
        periods = [sample["period"] for sample in samples if sample["event"] == event]
        assert (len(periods), sum(periods)) == total


@pytest.mark.parametrize("key, ending, total, own", [
    ("module", "/libart.so", 63500000, 43250000),
    ("symbol", "MterpInvokeVirtual", 51500000, 2500000)])
def test_an_android_app_adds_up_as_in_simpleperf(key, ending, total, own):
    samples = simpleperf_samples("perf_display_bitmaps.data", "--native")

    def period(frames):
        return sum(sample["period"] for sample in samples
                   if any((frame[key] or "").endswith(ending)
                          for frame in sample["frames"][frames]))
    assert (period(slice(None)), period(slice(1))) == (total, own)


def test_frames_have_the_names_that_simpleperf_gives_them():
    """Its text hides the interpreter's frames, so those that it has are a subsequence of ours."""
    blocks = (CORPUS / "text/perf_display_bitmaps.perf-script").read_text().strip().split("\n\n")
    samples = simpleperf_samples("perf_display_bitmaps.data")
    assert len(blocks) == len(samples)
    for block, sample in zip(blocks, samples):
        names = re.findall(r"^\t *\w+ (.*) \(.*\)$", block, re.MULTILINE)
        # Demanglers differ in how they spell parameters.
        ours = iter(re.split("[(<]", frame["symbol"] or "")[0] for frame in sample["frames"])
        assert block.startswith(f"{sample['comm']}\t{sample['pid']}/{sample['tid']} ")
        assert all(re.split("[(<]", name)[0] in ours for name in names
                   if not re.search(r"\[\+|\(anonymous|^_Z.*\$", name)), block
    # simpleperf leaves the names with Android's hash mangled.
    ours = {frame["symbol"] or "" for sample in samples for frame in sample["frames"]}
    assert not [name for name in ours if name.startswith("_Z")]


def test_jit_code_folds_as_in_simpleperf():
    """Its script drops the leaf and the interpreter, and merges a method's two frames."""
    def java(names):
        names = [name for name in names if name and name.startswith(("java.", "com."))]
        return tuple(name for name, last in zip(names, [None, *names]) if name != last)
    expected, found = Counter(), Counter()
    for line in (CORPUS / "text/perf_with_jit_symbol.foldedstack").read_text().splitlines():
        stack, period = line.replace("_[j]", "").rsplit(" ", 1)
        expected[java(stack.split(";")[1:])] += int(period)
    for sample in simpleperf_samples("perf_with_jit_symbol.data"):
        names = [frame["symbol"] for frame in reversed(sample["frames"])]
        stack = java(names)
        found[stack[:-1] if java(names[-1:]) else stack] += sample["period"]
    assert found == expected


def test_a_chain_of_a_thousand_frames_is_kept():
    assert len(simpleperf_samples("perf_with_long_callchain.data")[0]["frames"]) > 1000


@pytest.mark.parametrize("name", ["folded-simple-crlf.txt", "folded-simple-with-invalids.txt"])
def test_folded_stacks_of_speedscope(name):
    rows = sonde_json("report", CORPUS / "text" / name)["rows"]
    assert {row["symbol"]: (row["self"], row["total"]) for row in rows} == {
        "a": (0, 14), "b": (5, 14), "c": (5, 5), "d": (4, 4)}
