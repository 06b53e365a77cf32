"""What --span costs for each call, in the program and in Sonde together."""

import os
import subprocess
from pathlib import Path
from typing import Iterator

from harness import ROOT, SONDE, Figure, median_cost

CALLS = 20000
NAME = "CPU time that --span adds to a call"


def run(scratch: Path) -> Iterator[Figure]:
    if os.geteuid():
        yield Figure(NAME, None, detail="uprobes take root")
        return
    program = scratch / "calls"
    subprocess.run(["gcc", "-O2", "-o", program, ROOT / "bench" / "workloads" / "calls.c"],
                   check=True)
    few, many = (median_cost([SONDE, "record", "--span", "triple", program, str(calls)], runs=3,
                             cwd=scratch) for calls in (1, 1 + CALLS))
    yield Figure(NAME, (many.cpu_seconds - few.cpu_seconds) / CALLS * 1e6, "µs")
