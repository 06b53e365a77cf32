"""The soak: the daemon watches 20,000 short-lived processes, in a cgroup of their own."""

import os
import subprocess
import time
from pathlib import Path
from typing import Iterator, NamedTuple, Optional

from harness import SONDE, Figure, output_of

PROCESSES = int(os.environ.get("SONDE_SOAK_PROCESSES", 20000))
PARTS = 10
WARM_UP_PARTS = 3
# With the rings that docs/daemon.md advises.
CONFIG = """data_sources { config { name: "linux.perf" perf_event_config {
  timebase { frequency: 99 } callstack_sampling { kernel_frames: true }
  ring_buffer_pages: 1024 ring_buffer_read_period_ms: 250 } } }"""
# Each round is four processes of a few milliseconds each. Two such loops run at once.
ROUND = """awk 'BEGIN { for (i = 0; i < 50000; i++) sum += i * i }'; gzip -c numbers
           sort -rn numbers; sed 's/1\\(.\\)/\\1x/g' numbers"""
LOOPS, ROUND_PROCESSES = 2, 4


class Reading(NamedTuple):
    megabytes: float
    descriptors: int
    cpu_seconds: float


def read_process(pid: int) -> Reading:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").open())
    # Linux numbers the CPU clock of another process so.
    return Reading(int(status["VmRSS"].split()[0]) * 1024 / 1e6, len(os.listdir(f"/proc/{pid}/fd")),
                   time.clock_gettime(~pid << 3 | 2))


def make_cgroup() -> Optional[Path]:
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, place, kind = line.split()[:3]
        if kind == "cgroup2" and os.geteuid() == 0 and os.access(place, os.W_OK):
            group = Path(place, f"sonde-soak-{os.getpid()}")
            group.mkdir()
            return group
    return None


def run_part(group: Path, scratch: Path) -> float:
    """Returns the CPU time that it took."""
    rounds = PROCESSES // PARTS // LOOPS // ROUND_PROCESSES
    script = (f"echo $$ >{group}/cgroup.procs; i=0; "
              f"while [ $((i += 1)) -le {rounds} ]; do {ROUND}; done")
    before = os.times()
    loops = [subprocess.Popen(["sh", "-ec", script], cwd=scratch, stdout=subprocess.DEVNULL)
             for _ in range(LOOPS)]
    if any([loop.wait() for loop in loops]):
        raise RuntimeError("the soak's workload failed")
    return sum(os.times()[2:4]) - sum(before[2:4])


def soak(group: Path, scratch: Path) -> Iterator[Figure]:
    (scratch / "soak.cfg").write_text(CONFIG)
    (scratch / "numbers").write_text("".join(f"{n * 7919 % 10007}\n" for n in range(8000)))
    command = [str(SONDE), "daemon", "--socket=socket", "--dir=soak", "--config=soak.cfg",
               f"--cgroup={group}", "--rotate=10", "--ready-fd=1"]
    with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as daemon:
        assert daemon.stdout and daemon.stderr
        if not daemon.stdout.readline():
            raise RuntimeError(daemon.stderr.read().decode())
        readings, watched = [], []
        try:
            for _ in range(PARTS):
                watched.append(run_part(group, scratch))
                readings.append(read_process(daemon.pid))
        finally:
            daemon.terminate()
    warm, last = readings[WARM_UP_PARTS - 1], readings[-1]
    trust = output_of([SONDE, "info", *sorted((scratch / "soak").iterdir())]).splitlines()
    yield Figure("daemon soak: most resident memory", max(r.megabytes for r in readings), " MB",
                 at_most=100, detail=f"{PROCESSES} processes; "
                 + next((line.strip() for line in trust if "complete" in line), ""))
    yield Figure("daemon soak: memory at the end / after warm-up", last.megabytes / warm.megabytes,
                 "x", at_most=1.1)
    yield Figure("daemon soak: descriptors gained after warm-up",
                 last.descriptors - warm.descriptors, at_most=0)
    yield Figure("daemon soak: its CPU time / that watched, at 99 Hz",
                 100 * last.cpu_seconds / sum(watched), "%", at_most=0.3,
                 detail=f"{1000 * sum(watched) / PROCESSES:.1f} ms a process; after warm-up "
                 f"{(last.cpu_seconds - warm.cpu_seconds) / sum(watched[WARM_UP_PARTS:]):.2%}")


def run(scratch: Path) -> Iterator[Figure]:
    group = make_cgroup()
    if not group:
        yield Figure("daemon soak", None, detail="it takes root, and a writable cgroup2 hierarchy")
        return
    try:
        yield from soak(group, scratch)
    finally:
        group.rmdir()
