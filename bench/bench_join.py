"""How often a joined stack is wrong: where two callers are made to fit, and on real programs."""

import bisect
import json
from pathlib import Path
from typing import Any, Iterator

from harness import ROOT, SONDE, WORKLOADS, Command, Figure, measure, output_of

# See tests/programs/two_callers.c. The last three hide one caller as well as they can.
PLANS = [
    "recursion none 100 100 100 1",
    "recursion none 100 10000 10000 1",
    "recursion none 100 1000000 1000000 2",
    "recursion turn 100 700000 700000 2",
    "frame none 100 1000000 1000000 2",
    "recursion none 100 300000 1000 3",
    "recursion none 50 100000 1000 3",
    "recursion none 50 300000 20000 3",
]
# Both recorders of a fault stamp it within this time.
SAME_FAULT_NS = 100_000


def samples_of(recording: str) -> list[Any]:
    text = output_of([SONDE, "script", "--json", "--no-inline", "-i", recording])
    return [json.loads(line) for line in text.splitlines()]


def made_to_fit() -> Figure:
    measure(["gcc", "-O2", "-o", "two_callers", ROOT / "tests" / "programs" / "two_callers.c"])
    deep = joined = wrong = 0
    for plan in PLANS:
        measure([SONDE, "record", "--", "./two_callers", *plan.split()])
        for sample in samples_of("sonde.data"):
            names = {frame["symbol"] for frame in sample["frames"]}
            deep += sample["stop"] != "root"
            joined += sample["stop"] == "joined"
            wrong += names >= {"spin_a", "caller_b"} or names >= {"spin_b", "caller_a"}
    return Figure("two callers at one stack pointer: wrong joins", 100 * wrong / joined, "%",
                  detail=f"{wrong} of {joined} joined, of {deep} deep stacks")


def places(sample: Any) -> list[tuple[str, str]]:
    return [(frame["module"], frame["address"]) for frame in sample["frames"]]


def against_longer_copies(name: str, command: Command, copy_bytes: int) -> Figure:
    """Two recorders sample the same page faults. The one with the largest copy is the judge."""
    faults: Command = [SONDE, "record", "-e", "page-faults", "-c", "3", "-m", "64M"]
    measure([*faults, "-o", "short.data", "--call-graph", f"dwarf,{copy_bytes}", "--",
             "sh", "-c", '"$@" & p=$!; kill -STOP $p; "$0" record -q -e page-faults -c 1 -m 256M '
             '--no-join -o long.data -p $p & sleep 0.5; kill -CONT $p; wait', SONDE, *command])
    judges = samples_of("long.data")
    times = [sample["time_ns"] for sample in judges]
    short = samples_of("short.data")
    judged = wrong = 0
    for sample in short:
        if sample["stop"] != "joined":
            continue
        after = bisect.bisect(times, sample["time_ns"])
        judge = min(judges[max(after - 1, 0):after + 1],
                    key=lambda other: int(abs(other["time_ns"] - sample["time_ns"])))
        if (judge["stop"] == "root" and judge["tid"] == sample["tid"]
                and abs(judge["time_ns"] - sample["time_ns"]) < SAME_FAULT_NS
                and places(judge)[:3] == places(sample)[:3]):
            judged += 1
            wrong += places(judge) != places(sample)
    cut = sum(sample["stop"] == "copy_ended" for sample in short)
    return Figure(f"{name}, {copy_bytes // 1024} KB copies: wrong joins", 100 * wrong / judged, "%",
                  detail=f"{wrong} of {judged} that could be judged; {cut} stayed cut")


def run(scratch: Path) -> Iterator[Figure]:
    yield made_to_fit()
    yield against_longer_copies("clang++", WORKLOADS["clang++"], 24576)
    yield against_longer_copies("g++", WORKLOADS["g++"], 4096)
