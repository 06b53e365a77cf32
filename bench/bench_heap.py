"""What `record --heap` costs and how right it is, beside heaptrack and jemalloc's sampler."""

import json
import math
import os
import re
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

from harness import INPUTS, SONDE, Command, Figure, info, is_installed, measure, output_of

HEAP: Command = [SONDE, "record", "-q", "--heap", "--"]
DORMANT: Command = [SONDE, "preload", "--"]
HEAPTRACK: Command = ["heaptrack", "-o", "heaptrack"]
JEMALLOC_FILE = "libjemalloc.so.2"
JEMALLOC: Command = ["env", f"LD_PRELOAD={JEMALLOC_FILE}"]
JEMALLOC_SAMPLING: Command = [*JEMALLOC, "MALLOC_CONF=prof:true,prof_accum:true,prof_final:true"]
# The program's own time, without the start and the end of what runs it.
TIMED: Command = ["bash", "-c", 'start=$EPOCHREALTIME; "$@" >&2; echo $start $EPOCHREALTIME', "-"]
# For each workload: of pairs under Sonde, and of pairs under jemalloc.
SECONDS, PEER_SECONDS = 21, 3
PAIRS, LOOP_TURNS = 6_000_000, 7
TENTHS = ["tenth_in_1k", "tenth_in_32k", "tenth_in_512k", "tenth_in_4m"]
ROUNDS = "100"


def has_jemalloc() -> bool:
    return output_of(["gcc", f"-print-file-name={JEMALLOC_FILE}"]).strip() != JEMALLOC_FILE


def shortened(name: str, old: str, new: str) -> str:
    text = (INPUTS / name).read_text()
    if old not in text:
        raise RuntimeError(f"{name} no longer has {old}")
    Path(name).write_text(text.replace(old, new))
    return name


def short_workloads() -> dict[str, Command]:
    """Of about half a second. Many short pairs resolve 2% where the machine's speed drifts."""
    return {"clang++": ["clang++", "-O2", "-c", INPUTS / "word_places.cc", "-o", "word_places.o"],
            "python": ["/usr/bin/python3", shortened("json_regex.py", "range(90)", "range(45)")],
            "sqlite": ["sqlite3", ":memory:", "-init", shortened("sqlite.sql", "600000", "240000"),
                       ".quit"]}


@dataclass
class Run:
    seconds: float
    outer_seconds: float  # what the prefix takes before and after the program


def run_once(prefix: Command, command: Command) -> Run:
    before = time.perf_counter()
    start, end = map(float, output_of([*prefix, *TIMED, *command]).replace(",", ".").split())
    return Run(end - start, time.perf_counter() - before - (end - start))


def run_pairs(plain: Command, other: Command, command: Command,
              seconds: float) -> list[tuple[Run, Run]]:
    """Each goes first in every other pair."""
    pairs: list[tuple[Run, Run]] = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pairs.append((run_once(plain, command), run_once(other, command)))
        first = run_once(other, command)
        pairs.append((run_once(plain, command), first))
    return pairs


def slowdown(pairs: list[tuple[Run, Run]]) -> tuple[float, str]:
    """The median in percent, and its 95% interval by the ranks of the pairs."""
    percents = sorted(100 * (other.seconds / plain.seconds - 1) for plain, other in pairs)
    rank = max(math.floor(len(pairs) / 2 - 0.98 * math.sqrt(len(pairs))), 0)
    return statistics.median(percents), (f"median of {len(pairs)} pairs, "
                                         f"{percents[rank]:.1f} to {percents[-1 - rank]:.1f}%")


def slowdowns(name: str, command: Command) -> Iterator[Figure]:
    title = f"{name}: slowdown"
    if not is_installed(str(command[0])):
        yield Figure(title, None, detail=f"{command[0]} is not installed")
        return
    run_once(HEAP, command)  # It fills the caches.
    pairs = run_pairs([], HEAP, command, SECONDS)
    alone = statistics.median(plain.seconds for plain, _ in pairs)
    percent, spread = slowdown(pairs)
    yield Figure(title, percent, "%", at_most=2, detail=f"of {alone:.2f} s, {spread}")
    yield Figure(f"{name}: the recorder's start and end", 1000 * statistics.median(
        other.outer_seconds - plain.outer_seconds for plain, other in pairs), " ms")
    facts = info(Path("sonde.data"))
    yield Figure(f"{name}: stacks that reach the root",
                 100 * facts["stops"].get("root", 0) / facts["samples"], "%", at_least=99,
                 detail=f"{facts['stops']}, {facts['lost']} lost")
    if is_installed("heaptrack"):
        # It follows no child, so its time is that of the whole command.
        theirs = 100 * (measure([*HEAPTRACK, *command]).wall_seconds / alone - 1)
        yield Figure(f"{title} / heaptrack's", percent / theirs, "x", at_most=0.1,
                     detail=f"heaptrack {theirs:.0f}%")
    else:
        yield Figure(f"{title} / heaptrack's", None, detail="heaptrack is not installed")
    if has_jemalloc():
        percent, spread = slowdown(run_pairs(JEMALLOC, JEMALLOC_SAMPLING, command, PEER_SECONDS))
        yield Figure(f"{title} of jemalloc by its own sampler", percent, "%", detail=spread)
    else:
        yield Figure(f"{title} of jemalloc", None, detail=f"{JEMALLOC_FILE} is not installed")


def pair_ns(prefix: Command, size: int, threads: int, pairs: int = PAIRS) -> float:
    text = output_of([*prefix, "./loop", str(size), str(threads), str(pairs)])
    return float(re.findall(r"^\d+\.\d+$", text, re.M)[0])


def loop(size: int, threads: int) -> Figure:
    prefixes = [[], HEAP, DORMANT, *([JEMALLOC, JEMALLOC_SAMPLING] if has_jemalloc() else [])]
    turns = [[pair_ns(prefix, size, threads, PAIRS * 64 // max(size // 4, 64))
              for prefix in prefixes] for _ in range(LOOP_TURNS)]

    def ratio(other: int, plain: int = 0) -> float:
        return statistics.median(turn[other] / turn[plain] for turn in turns)

    alone = statistics.median(turn[0] for turn in turns)
    detail = f"of {alone:.1f} ns, median of {LOOP_TURNS}; dormant {ratio(2):.2f}x"
    if len(prefixes) > 3:
        detail += f"; jemalloc's sampler {ratio(4, 3):.2f}x"
    if is_installed("heaptrack"):
        detail += f"; heaptrack {pair_ns(HEAPTRACK, size, threads, PAIRS // 40) / alone:.0f}x"
    return Figure(f"malloc and free of {size} bytes on {threads} thread{'s' * (threads > 1)}",
                  ratio(1), "x", at_most=1.3 if size == 64 else None, detail=detail)


def allocated(option: str) -> dict[str, Any]:
    output_of([SONDE, "record", option, "--", "./loop", "0", "1", ROUNDS])
    rows = json.loads(output_of([SONDE, "report", "--json", "-e", "alloc"]))["rows"]
    return {row["symbol"]: row for row in rows}


def heaptrack_counts() -> dict[str, int]:
    """By site. It has no sum of allocated bytes, but each site has one size."""
    text = output_of([*HEAPTRACK, "./loop", "0", "1", ROUNDS])
    output_of(["heaptrack_print", re.findall(r'written to "(.*)"', text)[0], "-F", "folded",
               "--flamegraph-cost-type", "allocations"])
    lines = Path("folded").read_text().splitlines()
    return {site: sum(int(line.split()[-1]) for line in lines if site in line) for site in TENTHS}


def accuracy() -> Iterator[Figure]:
    exact, sampled = allocated("--heap=1"), allocated("--heap")
    for site in TENTHS:
        truth, row = exact[site]["self_period"], sampled[site]
        yield Figure(f"{site}: bytes off those of --heap=1",
                     100 * abs(row["self_period"] - truth) / truth, "%",
                     at_most=150 * row["self_error"] / truth,
                     detail=f"three standard deviations; the report states two, "
                            f"{100 * row['self_error'] / truth:.2g}%")
    name = "those sites: allocations by which --heap=1 and heaptrack differ"
    if not is_installed("heaptrack"):
        yield Figure(name, None, detail="heaptrack is not installed")
        return
    theirs = heaptrack_counts()
    yield Figure(name, sum(abs(exact[site]["self"] - theirs[site]) for site in TENTHS), at_most=0,
                 detail=f"of {sum(theirs.values())}")


def run(scratch: Path) -> Iterator[Figure]:
    subprocess.run(["gcc", "-O2", "-pthread", "-o", scratch / "loop",
                    INPUTS / "allocator_loop.c"], check=True)
    for size in 64, 1024:
        for threads in 1, min(max(os.cpu_count() or 1, 2), 4):
            yield loop(size, threads)
    yield from accuracy()
    for name, command in short_workloads().items():
        yield from slowdowns(name, command)
