"""Blocked time on PostgreSQL under pgbench: what it costs, and how right its shares are."""

import bisect
import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles
from typing import Any, Iterator, Optional

from harness import SONDE, Command, Figure, info, output_of, unprivileged

CLIENTS = 8
ROUNDS = 30
WINDOW_SECONDS = 0.5
# For the recorder to meet the backends and notice the flood, or for the kernel to forget it.
SETTLING_SECONDS = 0.3
LOGGED_SHARE = 0.25
SECONDS = 3
# In the reference, a smaller site has too few waits for a total.
LEAST_SITE_PERCENT = 0.1
EVERY_WAIT = ["--off-cpu-threshold", "0", "-m", "128M"]


@dataclass
class Server:
    programs: Path
    directory: Path
    pid: int

    def pgbench(self, *options: str) -> Command:
        return [self.programs / "pgbench", "-h", self.directory, "-U", "bench", *options,
                "postgres"]


def find_programs() -> Optional[Path]:
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pgbench"))
    return found[-1].parent if found else None


@contextlib.contextmanager
def serving(programs: Path, scratch: Path) -> Iterator[Server]:
    """A cluster of its own, on a Unix socket. PostgreSQL refuses to run as root."""
    options = {"cwd": scratch, **unprivileged(scratch)}
    output_of([programs / "initdb", "-N", "-A", "trust", "-U", "bench", "data"], **options)
    control: Command = [programs / "pg_ctl", "-D", "data", "-l", "log", "-w"]
    output_of([*control, "-o", f"-k {scratch} -c listen_addresses= -c autovacuum=off", "start"],
              **options)
    try:
        pid = int((scratch / "data" / "postmaster.pid").read_text().split()[0])
        server = Server(programs, scratch, pid)
        output_of(server.pgbench("-i", "-s", "2"))
        yield server
    finally:
        output_of([*control, "-m", "immediate", "stop"], **options)


@contextlib.contextmanager
def recording(server: Server, name: str, *arguments: str, **options: Any) -> Iterator[int]:
    """Of the server and its new backends. Gives the recorder's pid."""
    command: Command = [server.directory / "sonde", "record", "--off-cpu", "--ready-fd=1", "-p",
                        str(server.pid), "-o", name, *arguments]
    with subprocess.Popen(command, cwd=server.directory, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, **options) as recorder:
        try:
            if not recorder.stdout or not recorder.stdout.readline():
                raise RuntimeError(f"{command} did not start")
            yield recorder.pid
        finally:
            recorder.send_signal(signal.SIGINT)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def load(server: Server, seconds: int, *options: str) -> Command:
    return server.pgbench("-n", "-c", str(CLIENTS), "-j", "2", "-T", str(seconds), *options)


def pass_window() -> float:
    """Returns its start, by the clock of pgbench's log."""
    start = time.time()
    time.sleep(WINDOW_SECONDS)
    return start


def logged_times(directory: Path) -> list[float]:
    """At which transactions ended. The last line of a log may be cut."""
    rows = (line.split() for path in directory.glob("pgbench_log.*")
            for line in path.read_text().splitlines()[:-1])
    return sorted(int(row[4]) + int(row[5]) / 1e6 for row in rows)


def measure_cost(server: Server) -> Iterator[Figure]:
    """One pgbench runs throughout. Each recorded window is set against the two around it."""
    recorded, shares, lost = [], [], 0
    command = load(server, 3600, "-S", "--log", f"--sampling-rate={LOGGED_SHARE}")
    with subprocess.Popen(command, cwd=server.directory, stdout=subprocess.DEVNULL) as client:
        try:
            # This fills the server's buffers and Sonde's cache.
            with recording(server, "cost.data", "--descendants"):
                time.sleep(2)
            time.sleep(SETTLING_SECONDS)
            plain = [pass_window()]
            for _ in range(ROUNDS):
                with recording(server, "cost.data", "--descendants") as pid:
                    time.sleep(SETTLING_SECONDS)
                    before = cpu_seconds(pid)
                    recorded.append(pass_window())
                    shares.append(100 * (cpu_seconds(pid) - before) / WINDOW_SECONDS)
                lost += info(server.directory / "cost.data")["lost"]
                time.sleep(SETTLING_SECONDS / 2)
                plain.append(pass_window())
            time.sleep(SETTLING_SECONDS)  # Its log is buffered.
        finally:
            client.terminate()
    times = logged_times(server.directory)

    def rate(start: float) -> float:
        count = bisect.bisect(times, start + WINDOW_SECONDS) - bisect.bisect(times, start)
        return count / LOGGED_SHARE / WINDOW_SECONDS

    losses = [100 - 200 * rate(ours) / (rate(before) + rate(after))
              for ours, before, after in zip(recorded, plain, plain[1:])]
    low, middle, high = quantiles(losses, n=4)
    yield Figure("pgbench -S under --off-cpu: loss of throughput", middle, "%", at_most=5,
                 detail=f"quartiles {low:.1f}% and {high:.1f}% of {ROUNDS} windows, from "
                        f"{median(map(rate, plain)):.0f} a second")
    yield Figure("pgbench -S under --off-cpu: the recorder's share of one CPU", median(shares), "%")
    yield Figure("pgbench -S under --off-cpu: lost samples", lost, at_most=0)


def sites_of(path: Path) -> "Counter[tuple[str, ...]]":
    """Nanoseconds by callers, without the postmaster's own sleep."""
    report = output_of([SONDE, "report", "--json", "-e", "off-cpu", "-i", path])
    sites: Counter[tuple[str, ...]] = Counter()
    for site in json.loads(report)["wait_sites"]:
        if "PostmasterMain" not in site["callers"]:
            sites[tuple(site["callers"])] += site["period"]
    return sites


def percent_in(sites: "Counter[tuple[str, ...]]", function: Optional[str]) -> float:
    """With None, of the time that has no stack."""
    part = sum(ns for callers, ns in sites.items()
               if (function in callers if function else not callers))
    return 100 * part / sum(sites.values())


def compare_sites(server: Server, name: str) -> Figure:
    every, sampled = (sites_of(server.directory / file) for file in ("every.data", "sampled.data"))
    errors = {site: 100 * abs(sampled[site] / ns - 1) for site, ns in every.items()
              if site and 100 * ns >= LEAST_SITE_PERCENT * sum(every.values())}
    worst = max(errors, key=errors.__getitem__)
    return Figure(f"{name}: worst error of a wait site's total", errors[worst], "%", at_most=10,
                  detail=f"{len(errors)} of {LEAST_SITE_PERCENT}% or more, against every wait; "
                         f"in {' < '.join(worst)}")


def measure_shares(server: Server) -> Iterator[Figure]:
    """The recorders run side by side, and so see the same waits."""
    with recording(server, "every.data", *EVERY_WAIT), recording(server, "sampled.data"):
        output_of(load(server, SECONDS, "-S"))
    yield compare_sites(server, "pgbench -S")
    user: dict[str, Any] = {**unprivileged(server.directory), "env": {}}
    with recording(server, "every.data", *EVERY_WAIT), recording(server, "sampled.data"), \
            recording(server, "user.data", **user):
        output_of(load(server, 2 * SECONDS))
    yield compare_sites(server, "pgbench")
    every, probed = (sites_of(server.directory / file) for file in ("every.data", "user.data"))
    yield Figure("pgbench without privilege: share of lock waits", percent_in(probed, "ProcSleep"),
                 "%", detail=f"{percent_in(every, 'ProcSleep'):.1f}% with every wait")
    yield Figure("pgbench without privilege: blocked time without a stack",
                 percent_in(probed, None), "%")
    script = output_of([SONDE, "script", "--json", "-e", "off-cpu", server.directory / "user.data"])
    stops = [sample["stop"] for sample in map(json.loads, script.splitlines()) if sample["frames"]]
    yield Figure("pgbench without privilege: complete among the stacks of waits",
                 100 * stops.count("root") / len(stops), "%")


def run(scratch: Path) -> Iterator[Figure]:
    programs = find_programs()
    if not programs or os.geteuid():
        yield Figure("pgbench under --off-cpu", None,
                     detail="it takes root" if programs else "postgresql is not installed")
        return
    shutil.copy(SONDE, scratch)
    with serving(programs, scratch) as server:
        yield from measure_cost(server)
        yield from measure_shares(server)
