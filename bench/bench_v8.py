"""Node, with the TypeScript compiler compiling ESLint's rules. --cpu-prof samples the same run."""

import json
import statistics
from collections import Counter
from itertools import dropwhile
from pathlib import Path
from typing import Any, Iterator

from harness import BUILD, SONDE, Figure, is_installed, measure, output_of
from runtimes import agreement, samples_of

MODULES = BUILD / "web-tools" / "node_modules"
NO_COMPILER = Figure("v8", None, detail="it needs node, and the TypeScript of `make lint`")


def compiler(scratch: Path, rules: str) -> list[Any]:
    """Its arguments to node."""
    sources = sorted(MODULES.glob(f"eslint/lib/rules/{rules}.js"))
    return [MODULES / "typescript" / "lib" / "tsc.js", "--allowJs", "--noResolve", "--target",
            "es2016", "--outDir", scratch / "out", *sources]


def leaves_by_sonde(samples: list[Any], skips_callers_of_builtins: bool) -> Counter[str]:
    """The innermost function of a script, in the samples that --cpu-prof gives to one.

    V8's sampler follows the frame pointer, so in a builtin that has no frame it misses the caller,
    and charges that function's caller. Most builtins that compiled code calls have none.
    """
    leaves: Counter[str] = Counter()
    for sample in samples:
        frames = [frame for frame in sample["frames"] if not frame["kernel"]]
        names = [frame["symbol"] or "" for frame in frames]
        # The profile ends before its own writing, at the exit.
        if "exit" in names or any("Heap::CollectGarbage" in name for name in names):
            continue
        if skips_callers_of_builtins and names[0].startswith("Builtins_") and frames[1]["runtime"]:
            frames = list(dropwhile(lambda frame: frame["inlined"], frames[1:]))[1:]
        in_scripts = [frame["symbol"] for frame in frames if frame["runtime"] and frame["file"]]
        leaves.update(in_scripts[:1])
    return leaves


def leaves_by_node(path: Path) -> Counter[str]:
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    leaves: Counter[str] = Counter()
    for at in profile["samples"]:
        while at in parents and not nodes[at]["callFrame"]["url"]:
            at = parents[at]
        if at in parents:
            leaves[nodes[at]["callFrame"]["functionName"] or "<anonymous>"] += 1
    return leaves


def compare(scratch: Path) -> Iterator[Figure]:
    measure([SONDE, "record", "-F", "999", "-o", scratch / "a.data", "--", "node", "--cpu-prof",
             "--cpu-prof-name", "a.cpuprofile", *compiler(scratch, "[a-m]*")], cwd=scratch)
    samples = [sample for sample in samples_of(scratch / "a.data")
               if any(frame["module"].endswith("tsc.js") for frame in sample["frames"])]
    ours, alike = leaves_by_sonde(samples, False), leaves_by_sonde(samples, True)
    theirs = leaves_by_node(scratch / "a.cpuprofile")
    for name, _ in (ours + theirs).most_common(10):
        yield agreement("v8, counted as --cpu-prof does", name, alike, theirs,
                        f"; {ours[name] / ours.total():.2%} as Sonde counts")


def wholeness(recording: Path) -> Iterator[Figure]:
    stacks = [(sample["stop"], frames) for sample in samples_of(recording)
              if (frames := [frame for frame in sample["frames"] if not frame["kernel"]])]
    version = output_of(["node", "--version"]).strip()
    yield Figure("v8: tsc's stacks that reach the root",
                 100 * statistics.mean(stop == "root" for stop, _ in stacks), "%", at_least=99,
                 detail=f"{len(stacks)} samples, Node {version}")
    named = [bool(frame["symbol"]) for _, frames in stacks for frame in frames if frame["runtime"]]
    yield Figure("v8: its JavaScript frames that are named", 100 * statistics.mean(named), "%",
                 at_least=97, detail=f"{len(named)} frames")


def has_compiler() -> bool:
    return is_installed("node") and (MODULES / "typescript").exists()


def run(scratch: Path) -> Iterator[Figure]:
    if not has_compiler():
        yield NO_COMPILER
        return
    yield from compare(scratch)
    measure([SONDE, "record", "-F", "999", "-o", scratch / "b.data", "--", "node",
             *compiler(scratch, "array-*")])
    yield from wholeness(scratch / "b.data")
