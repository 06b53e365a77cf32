"""Attaching to a process with 1,000 threads, against perf."""

import subprocess
from pathlib import Path
from typing import Iterator

from harness import ROOT, SONDE, Command, Figure, is_installed, median_cost

THREADS = 1000
NAME = f"attach to {THREADS} threads and leave, against perf"


def run(scratch: Path) -> Iterator[Figure]:
    if not is_installed("perf"):
        yield Figure(NAME, None, detail="perf is not installed")
        return
    crowd = scratch / "crowd"
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", crowd,
                    ROOT / "tests" / "programs" / "crowd.c"], check=True)
    with subprocess.Popen([crowd, "idle", str(THREADS)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        both: Command = ["-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf", "-p",
                         str(target.pid), "-o", "attach.data", "--", "true"]
        ours = median_cost([SONDE, "record", *both], cwd=scratch)
        # Its thread for BPF events takes up to a second to end, which is no part of attaching.
        perfs = median_cost(["perf", "record", "--no-bpf-event", "--no-buildid", *both],
                            cwd=scratch)
        target.communicate()
    yield Figure(f"{NAME}: time", ours.wall_seconds / perfs.wall_seconds, "x", at_most=1,
                 detail=f"{ours.wall_seconds * 1e3:.0f} ms, perf {perfs.wall_seconds * 1e3:.0f} ms")
    yield Figure(f"{NAME}: CPU time", ours.cpu_seconds / perfs.cpu_seconds, "x",
                 detail=f"{ours.cpu_seconds * 1e3:.0f} ms, perf {perfs.cpu_seconds * 1e3:.0f} ms")
