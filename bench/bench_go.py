"""Go: agreement with runtime/pprof and whole stacks, with gofmt on Go's own sources."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

from harness import SONDE, Figure, is_installed, measure, output_of
from runtimes import agreement, samples_of

RUNTIMES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sonde", "runtimes")
SWITCHES = {"runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.asmcgocall"}
PACKAGES = ["cmd/compile/internal/ssa", "cmd/vendor", "crypto", "net", "runtime", "syscall"]
PPROF_PERIOD_MS = 10
NO_GO = Figure("gofmt", None, detail="go is not installed")


def newest_go() -> str:
    """That of `make test-runtimes`, or else the one on PATH."""
    return str(max(RUNTIMES.glob("go-nocgo=*/bin/go"), default="go"))


def gofmt_and_sources() -> tuple[Path, Path]:
    root = Path(output_of([newest_go(), "env", "GOROOT"]).strip())
    return root / "bin" / "gofmt", root / "src"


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


def run(scratch: Path) -> Iterator[Figure]:
    if not is_installed("go"):
        yield NO_GO
        return
    gofmt, sources = gofmt_and_sources()
    profile, recording = scratch / "cpu.pprof", scratch / "gofmt.data"
    # Both watch one run, so that they see the same work. On a busy machine pprof's signal comes
    # with that of preemption, and it then blames runtime.asyncPreempt for a quarter of the time.
    measure([SONDE, "record", "-e", "cpu-clock", "-o", recording, "--", gofmt, "-l",
             f"-cpuprofile={profile}", *(sources / name for name in 2 * PACKAGES)],
            env={**os.environ, "GODEBUG": "asyncpreemptoff=1"})
    samples = samples_of(recording)
    version = output_of([newest_go(), "version"]).strip()
    yield Figure("samples of gofmt", len(samples), detail=version)
    # pprof has no timer on the thread of the runtime's monitor.
    leaves = Counter(names[0] for names in map(user_names, samples)
                     if names and "runtime.sysmon" not in names)
    theirs = leaves_by_pprof(profile)
    for name, _ in leaves.most_common(10):
        yield agreement("go, from pprof", name, leaves, theirs)
    yield from ends(samples)
