"""What the benchmarks share: running and timing programs, the workloads, and printing figures.

A benchmark is a module bench_TOPIC.py with a function `run(scratch: Path) -> Iterator[Figure]`.
"""

import contextlib
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional, Sequence, Union

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("SONDE_BUILD", "build")
SONDE = BUILD / "sonde"
INPUTS = ROOT / "bench" / "workloads"
NOBODY = 65534

Command = Sequence[Union[str, Path]]

WORKLOADS: dict[str, Command] = {
    "sqlite": ["sqlite3", ":memory:", "-init", INPUTS / "sqlite.sql", ".quit"],
    "python": ["/usr/bin/python3", INPUTS / "json_regex.py"],
    "g++": ["g++", "-O2", "-c", INPUTS / "templates.cc", "-o", "templates.o"],
    "clang++": ["clang++", "-O2", "-c", INPUTS / "templates.cc", "-o", "templates.o"],
}


@dataclass
class Figure:
    """One measurement. `value` is None where it could not be taken, and `detail` says why."""

    name: str
    value: Optional[float]
    unit: str = ""
    at_most: Optional[float] = None
    at_least: Optional[float] = None
    detail: str = ""

    def falls_short(self) -> bool:
        return self.value is not None and (
            (self.at_most is not None and self.value > self.at_most)
            or (self.at_least is not None and self.value < self.at_least))

    def __str__(self) -> str:
        value = "skipped" if self.value is None else f"{self.value:.4g}{self.unit}"
        goal = ""
        if self.at_most is not None:
            goal = f"<= {self.at_most:.4g}{self.unit}"
        elif self.at_least is not None:
            goal = f">= {self.at_least:.4g}{self.unit}"
        verdict = "SHORT" if self.falls_short() else ""
        return f"{self.name:<66} {value:>10} {goal:>12} {verdict:<5} {self.detail}"


@dataclass
class Cost:
    """Of a command and the children that it waited for."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def unprivileged(scratch: Path) -> dict[str, Any]:
    """Options for subprocess that run a command as an ordinary user, with 8 MB to lock."""
    scratch.chmod(0o777)
    options: dict[str, Any] = {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))}
    if os.geteuid() == 0:
        options.update(user=NOBODY, group=NOBODY, extra_groups=[])
    return options


def clear_cache() -> None:
    """run.py gives each topic a cache of its own."""
    shutil.rmtree(os.environ["SONDE_CACHE_DIR"], ignore_errors=True)


def measure(command: Command, empty_cache: bool = False, **options: Any) -> Cost:
    """Run a command that must succeed. Its output is dropped unless `stdout` is given."""
    if empty_cache:
        clear_cache()
    options.setdefault("stdout", subprocess.DEVNULL)
    with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile("r") as peak:
        # A child of this interpreter would inherit its peak memory; a child of `time` does not.
        timed = ["time", "-f", "%M", "-o", peak.name, *command]
        start = time.perf_counter()
        process = subprocess.Popen(timed, stdin=subprocess.DEVNULL, stderr=errors, **options)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed: {errors.read().decode(errors='replace')}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024 / 1e6)


def median_cost(command: Command, runs: int = 5, **options: Any) -> Cost:
    costs = [measure(command, **options) for _ in range(runs)]
    return Cost(sorted(cost.wall_seconds for cost in costs)[runs // 2],
                sorted(cost.cpu_seconds for cost in costs)[runs // 2],
                sorted(cost.peak_megabytes for cost in costs)[runs // 2])


def resident_without_rings(directory: Path) -> int:
    status = (directory / "status").read_text()
    if "VmHWM:" not in status:
        return 0
    rings = [int(block.split("Rss:")[1].split()[0])
             for block in (directory / "smaps").read_text().split("[perf_event]")[1:]]
    return int(status.split("VmHWM:")[1].split()[0]) - sum(rings) if rings else 0


def peak_without_rings(recorder: Command) -> float:
    """In megabytes. The rings are the kernel's memory."""
    kilobytes = 0
    with subprocess.Popen(recorder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                kilobytes = max(kilobytes, resident_without_rings(Path(f"/proc/{process.pid}")))
            time.sleep(0.1)
    if process.returncode or not kilobytes:
        raise RuntimeError(f"the memory of {recorder} could not be read")
    return kilobytes * 1024 / 1e6


def output_of(command: Command, **options: Any) -> str:
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return str(done.stdout)


def info(recording: Path) -> Any:
    return json.loads(output_of([SONDE, "info", "--json", "-i", recording]))


def is_installed(tool: str) -> bool:
    return shutil.which(tool) is not None
