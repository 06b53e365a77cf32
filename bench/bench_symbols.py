"""Names, inlined frames and lines: how right they are, and what they cost beside perf's."""

from pathlib import Path
from typing import Iterator, Optional

import symbol_probe
from harness import INPUTS, SONDE, Figure, info, is_installed, measure, median_cost

ADDRESSES = 10_000


def agreement(compiler: str, program: Path) -> Figure:
    name = f"symbols: agreement with llvm-symbolizer, {compiler} -O2 -g"
    if not is_installed("llvm-symbolizer"):
        return Figure(name, None, detail="llvm-symbolizer is not installed")
    addresses = symbol_probe.draw_addresses(program, ADDRESSES)
    probe = symbol_probe.write_probe(program.with_suffix(".probe"), program, addresses)
    ours = symbol_probe.ask_sonde(SONDE, probe)
    wrong = symbol_probe.differences(program, ours, symbol_probe.ask_llvm(program, addresses))
    return Figure(name, 100 * (1 - len(wrong) / ADDRESSES), "%", at_least=99.5,
                  detail=f"{ADDRESSES} addresses, {sum(map(len, ours))} frames, "
                         f"{program.stat().st_size / 1e6:.1f} MB program")


def script_time(program: Path, rounds: int, at_most: Optional[float]) -> Figure:
    name = "symbols: time of `script` with inlined frames, over perf's"
    if not is_installed("perf"):
        return Figure(name, None, detail="perf is not installed")
    recording = program.with_suffix(".perf")
    # It is kept short, since perf asks addr2line about every frame of every sample.
    measure(["perf", "record", "-q", "--no-buildid-cache", "-e", "cpu-clock:u", "-F", "999",
             "--call-graph", "dwarf", "-o", recording, "--", program, str(rounds)])
    ours = median_cost([SONDE, "script", "-i", recording]).wall_seconds
    theirs = measure(["perf", "script", "--inline", "-i", recording]).wall_seconds
    return Figure(name, ours / theirs, at_most=at_most,
                  detail=f"{ours:.3f} s and {theirs:.1f} s, {info(recording)['samples']} samples")


def run(scratch: Path) -> Iterator[Figure]:
    for compiler in "g++", "clang++":
        if not is_installed(compiler):
            yield Figure(f"symbols: {compiler}", None, detail=f"{compiler} is not installed")
            continue
        program = scratch / f"containers-{compiler}"
        measure([compiler, "-O2", "-g", "-o", program, INPUTS / "containers.cc"])
        yield agreement(compiler, program)
        if compiler == "g++":
            # Most of Sonde's time is for reading the debug files, which it does once.
            yield script_time(program, 40_000, None)
            yield script_time(program, 200_000, 1 / 50)
