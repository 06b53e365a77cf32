"""Order files from one exact run, the cost of libsonde-reach, and the signal engine's stacks."""

import os
import re
from pathlib import Path
from typing import Iterator

from harness import (BUILD, INPUTS, SONDE, WORKLOADS, Command, Figure, info, is_installed, measure,
                     median_cost, output_of)

PAGE = 4096
LLVM_CONFIG = "llvm-config-14"


def link_tool(scratch: Path, name: str, *flags: str) -> Path:
    libraries = output_of([LLVM_CONFIG, "--ldflags", "--link-static", "--libs", "native", "passes",
                           "irreader"]).split()
    measure(["g++", "-fuse-ld=lld", "-Wl,--gc-sections", *flags, "-o", name, "llvm_tool.o",
             *(word for word in libraries if "Polly" not in word), "-lz", "-ltinfo"], cwd=scratch)
    return scratch / name


def functions_of(program: Path) -> dict[str, list[tuple[int, int]]]:
    """For each name, the addresses and sizes of the functions that have it."""
    found: dict[str, list[tuple[int, int]]] = {}
    for line in output_of(["readelf", "-sW", program]).splitlines():
        words = line.split()
        if len(words) == 8 and words[3] == "FUNC" and words[6] != "UND":
            found.setdefault(words[7], []).append((int(words[1], 16), int(words[2], 0)))
    return found


def run_callgrind(program: Path, scratch: Path) -> tuple[float, set[tuple[int, int]]]:
    """Its time, and the address and size of each function in which it saw an instruction run."""
    command: Command = ["valgrind", "--tool=callgrind", "--demangle=no", "--show-below-main=yes",
                        "--compress-strings=no", "--callgrind-out-file=callgrind.out"]
    seconds = measure([*command, program], cwd=scratch).wall_seconds
    # Addresses tell static functions of one name apart. They cost time, so they get their own run.
    measure([*command, "--dump-instr=yes", "--compress-pos=no", program], cwd=scratch)
    functions = functions_of(program)
    executed: set[tuple[int, int]] = set()
    candidates: list[tuple[int, int]] = []
    is_in_program = False
    for line in (scratch / "callgrind.out").read_text().splitlines():
        if line.startswith("ob="):
            is_in_program = line[3:] == str(program)
        elif line.startswith("fn="):
            candidates = functions.get(line[3:].split("'")[0], []) if is_in_program else []
        elif line.startswith("0x"):
            address = int(line.split()[0], 16)
            executed.update(each for each in candidates if 0 <= address - each[0] < each[1])
    return seconds, executed


def pages_under(functions: set[tuple[int, int]]) -> int:
    return len({page for start, size in functions
                for page in range(start // PAGE, (start + size - 1) // PAGE + 1)})


def order_file(scratch: Path) -> Iterator[Figure]:
    missing = [tool for tool in (LLVM_CONFIG, "valgrind", "ld.lld") if not is_installed(tool)]
    if missing or not Path(output_of([LLVM_CONFIG, "--libdir"]).strip(), "libLLVMCore.a").exists():
        yield Figure("reach: llvm_tool", None, detail=f"needs {' '.join(missing) or 'llvm-14-dev'}")
        return
    measure(["gcc", "-O2", "-c", INPUTS / "llvm_tool.c",
             *output_of([LLVM_CONFIG, "--cflags"]).split()], cwd=scratch)
    plain = link_tool(scratch, "plain")
    callgrind_seconds, executed = run_callgrind(plain, scratch)
    exact = measure([SONDE, "reach", "record", "--exact", "-o", "exact", "--", plain], cwd=scratch)
    listing = output_of([SONDE, "reach", "report", "--json", "--functions", scratch / "exact"])
    found = {int(address, 16) for address in re.findall(r'"address": ?"(0x\w+)"', listing)}
    hits = sum(address in found for address, _ in executed)
    yield Figure("reach --exact: share of callgrind's functions found", 100 * hits / len(executed),
                 "%", at_least=98, detail=f"{hits} of {len(executed)}")
    yield Figure("reach --exact: time against callgrind's", exact.wall_seconds / callgrind_seconds,
                 "x", at_most=0.2, detail=f"{exact.wall_seconds:.2f} s, {callgrind_seconds:.2f} s")

    measure([SONDE, "reach", "order", "exact", "-o", "order.txt"], cwd=scratch)
    ordered = link_tool(scratch, "ordered", "-Wl,--symbol-ordering-file=order.txt")
    moved = run_callgrind(ordered, scratch)[1]
    least = -(-sum(size for _, size in moved) // PAGE)
    yield Figure("reach order: pages with executed functions against the least",
                 pages_under(moved) / least, "x", at_most=1.05,
                 detail=f"{pages_under(moved)}, least {least}, unordered {pages_under(executed)}")
    before, after = (median_cost([program]).peak_megabytes for program in (plain, ordered))
    yield Figure("reach order: fall in peak memory", 100 * (1 - after / before), "%", at_least=40,
                 detail=f"{before:.1f} MB to {after:.1f} MB")


def library_cost(scratch: Path) -> Iterator[Figure]:
    words = output_of([BUILD / "bench/reach_cost", BUILD / "libsonde-reach.so"]).split()
    percent, background_percent, interrupted = map(float, words)
    yield Figure("libsonde-reach: cost to a busy program", percent, "%", at_most=0.5,
                 detail=f"{background_percent:.3f}% of it in the background thread")
    yield Figure("libsonde-reach: EINTR in poll and nanosleep", interrupted, at_most=0)

    preloaded: Command = ["env", f"LD_PRELOAD={BUILD}/libsonde-reach.so",
                          f"SONDE_REACH_DIR={scratch}/dumps", *WORKLOADS["sqlite"]]
    pairs = [(measure(WORKLOADS["sqlite"]).cpu_seconds, measure(preloaded).cpu_seconds)
             for _ in range(5)]
    alone, sampled = (min(column) for column in zip(*pairs))
    spread = 100 * (max(pair[0] for pair in pairs) / alone - 1)
    yield Figure("libsonde-reach: CPU time added to sqlite, best of 5", 100 * (sampled / alone - 1),
                 "%", detail=f"runs without it differ by {spread:.1f}%")


def signal_engine(scratch: Path) -> Iterator[Figure]:
    recording = scratch / "signal.data"
    measure([BUILD / "bench/without_perf_events", SONDE, "record", "-o", recording, "--",
             *WORKLOADS["sqlite"]])
    summary = info(recording)
    yield Figure("signal engine: sqlite stacks that reach the root",
                 100 * summary["stops"].get("root", 0) / summary["samples"], "%", at_least=95,
                 detail=f"{summary['samples']} samples, {summary['lost']} lost")


def run(scratch: Path) -> Iterator[Figure]:
    scratch = Path(os.path.realpath(scratch))
    yield from order_file(scratch)
    yield from library_cost(scratch)
    yield from signal_engine(scratch)
