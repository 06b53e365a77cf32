"""Go: agreement with runtime/pprof, whole stacks and cost, with gofmt on Go's own sources."""

import json
import math
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import parse_qs

from harness import SONDE, Command, Figure, info, is_installed, measure, output_of

RUNTIMES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sonde", "runtimes")
SWITCHES = {"runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.asmcgocall"}
PACKAGES = ["cmd/compile/internal/ssa", "cmd/vendor", "crypto", "net", "runtime", "syscall"]
PPROF_PERIOD_MS = 10
COST_RUNS = 3


def newest_go() -> str:
    """That of `make test-runtimes`, or else the one on PATH."""
    return str(max(RUNTIMES.glob("go-nocgo=*/bin/go"), default="go"))


def samples_of(recording: Path) -> list[Any]:
    text = output_of([SONDE, "script", "--json", "-i", recording])
    return [json.loads(line) for line in text.splitlines()]


def user_names(sample: Any) -> list[str]:
    return [frame["symbol"] for frame in sample["frames"] if not frame["kernel"]]


def leaves_by_pprof(profile: Path) -> Counter[str]:
    table = output_of(["go", "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0",
                       "-symbolize=none", profile])
    rows = re.findall(r"^ *(\d+)(?:ms)? +\S+% +\S+% +\S+ +\S+% +(.*?)(?: \(\S*inline\))?$", table,
                      re.M)
    leaves: Counter[str] = Counter()
    for milliseconds, name in rows:
        leaves[name] += int(milliseconds) // PPROF_PERIOD_MS
    return leaves


def agreement(ours: Counter[str], theirs: Counter[str]) -> Iterator[Figure]:
    """Each difference of shares, in standard errors."""
    totals = sum(ours.values()), sum(theirs.values())
    for name, count in ours.most_common(10):
        shares = count / totals[0], theirs[name] / totals[1]
        pooled = (count + theirs[name]) / sum(totals)
        error = math.sqrt(pooled * (1 - pooled) * (1 / totals[0] + 1 / totals[1]))
        yield Figure(f"{name}: from pprof", abs(shares[0] - shares[1]) / error, " SE", at_most=3,
                     detail=f"{shares[0]:.1%} of {totals[0]}, {shares[1]:.1%} of {totals[1]}")


def ends(samples: list[Any]) -> Iterator[Figure]:
    stacks = [(sample["stop"], names) for sample in samples if (names := user_names(sample))]
    rooted = sum(stop == "root" for stop, _ in stacks)
    switched = Counter(names[-1] for stop, names in stacks
                       if stop == "stack_switch" and names[-1] in SWITCHES)
    too_deep = sum(stop == "copy_ended" for stop, _ in stacks)
    yield Figure("stacks at the root", 100 * rooted / len(stacks), "%",
                 detail=f"{too_deep / len(stacks):.1%} are deeper than the copy")
    yield Figure("stacks at the root, or at the switch to the system stack",
                 100 * (rooted + sum(switched.values())) / len(stacks), "%", at_least=99,
                 detail=", ".join(f"{name} {count / len(stacks):.1%}"
                                  for name, count in switched.most_common()))


def target_seconds(recording: Path) -> float:
    return int(parse_qs(info(recording)["properties"]["usage"])["cpu"][0]) / 1e9


def cost(command: Command, scratch: Path) -> Iterator[Figure]:
    recording = scratch / "cost.data"
    alone, sampled, recorder = [], [], []
    for _ in range(COST_RUNS):
        alone.append(measure(command).cpu_seconds)
        whole = measure([SONDE, "record", "-o", recording, "--", *command])
        sampled.append(target_seconds(recording))
        recorder.append(100 * (whole.cpu_seconds - sampled[-1]) / whole.wall_seconds)
    yield Figure("slowdown at 999 Hz", 100 * (min(sampled) / min(alone) - 1), "%", at_most=3)
    yield Figure("the recorder's share of a CPU", min(recorder), "%", at_most=5)


def run(scratch: Path) -> Iterator[Figure]:
    if not is_installed("go"):
        yield Figure("gofmt", None, detail="go is not installed")
        return
    go = newest_go()
    root = Path(output_of([go, "env", "GOROOT"]).strip())
    gofmt, sources = root / "bin" / "gofmt", root / "src"
    profile, recording = scratch / "cpu.pprof", scratch / "gofmt.data"
    # Both watch one run, so that they see the same work. On a busy machine pprof's signal comes
    # with that of preemption, and it then blames runtime.asyncPreempt for a quarter of the time.
    measure([SONDE, "record", "-e", "cpu-clock", "-o", recording, "--", gofmt, "-l",
             f"-cpuprofile={profile}", *(sources / name for name in 2 * PACKAGES)],
            env={**os.environ, "GODEBUG": "asyncpreemptoff=1"})
    samples = samples_of(recording)
    yield Figure("samples of gofmt", len(samples), detail=output_of([go, "version"]).strip())
    # pprof has no timer on the thread of the runtime's monitor.
    leaves = Counter(names[0] for names in map(user_names, samples)
                     if names and "runtime.sysmon" not in names)
    yield from agreement(leaves, leaves_by_pprof(profile))
    yield from ends(samples)
    yield from cost([gofmt, "-l", sources / "net", sources / "syscall"], scratch)
