"""What a compiler gains from Sonde's samples, beside instrumented PGO, on Duktape's interpreter.

Each build is trained on one seed and timed on another.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

from harness import INPUTS, SONDE, Command, Figure, measure, output_of

LLVM = Path("/usr/lib/llvm-19/bin")
DUKTAPE = Path("/usr/share/duktape")
TRAINING_SEED, TIMED_SEED = 1, 2
TRAINING_ROUNDS, TIMED_ROUNDS = 80, 10
RUNS = 7


def build(name: str, *flags: str) -> None:
    output_of([LLVM / "clang", "-O2", "-gline-tables-only", "-fdebug-info-for-profiling", "-Wl,-q",
               *flags, f"-I{DUKTAPE}", DUKTAPE / "duktape.c", INPUTS / "duktape_main.c", "-lm",
               "-o", name])


def script(name: str, seed: int, rounds: int) -> Command:
    return [f"./{name}", (INPUTS / "orders.js").read_text(), str(seed), str(rounds)]


def build_from_samples() -> None:
    build("plain")
    output_of([SONDE, "record", "-F", "10000", "--call-graph", "none", "--",
               *script("plain", TRAINING_SEED, TRAINING_ROUNDS)])
    for name in "llvm-sample", "bolt":
        output_of([SONDE, "export", "--format", name, "--binary", "plain", "-o", f"{name}.txt"])
    build("sampled", "-fprofile-sample-use=llvm-sample.txt", "-fsample-profile-use-profi")


def build_from_counters() -> None:
    build("counting", "-fprofile-generate=counts")
    output_of(script("counting", TRAINING_SEED, TIMED_ROUNDS))
    output_of([LLVM / "llvm-profdata", "merge", "counts", "-o", "counts.profdata"])
    build("instrumented", "-fprofile-use=counts.profdata")


def run(scratch: Path) -> Iterator[Figure]:
    if not all(path.exists() for path in (LLVM / "clang", LLVM / "llvm-bolt", DUKTAPE)):
        yield Figure("PGO from samples", None, detail="run `tools/deps.sh optional/pgo`")
        return
    with ThreadPoolExecutor() as pool:
        for job in [pool.submit(build_from_samples), pool.submit(build_from_counters)]:
            job.result()
    output_of([LLVM / "llvm-bolt", "plain", "-o", "bolted", "-data=bolt.txt",
               "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions"])
    names = ["plain", "instrumented", "sampled", "bolted"]
    if len({output_of(script(name, TIMED_SEED, 1)) for name in names}) != 1:
        raise RuntimeError("the builds disagree in their results")
    # In turns, so that a drift in the machine's speed hits all alike.
    turns = [[measure(script(name, TIMED_SEED, TIMED_ROUNDS)).cpu_seconds for name in names]
             for _ in range(RUNS)]
    plain, *others = (min(turn[i] for turn in turns) for i in range(len(names)))
    instrumented, sampled, bolted = (100 * (plain / seconds - 1) for seconds in others)
    yield Figure("Duktape: speed-up from instrumented PGO", instrumented, "%",
                 detail=f"over clang -O2, which takes {plain:.2f} s")
    yield Figure("Duktape: speed-up from Sonde's llvm-sample profile", sampled, "%")
    yield Figure("Duktape: that as a share of instrumented PGO's",
                 100 * sampled / instrumented if instrumented > 0 else None, "%", at_least=50,
                 detail="" if instrumented > 0 else "instrumented PGO gained nothing")
    yield Figure("Duktape: speed-up from Sonde's bolt profile alone", bolted, "%")
