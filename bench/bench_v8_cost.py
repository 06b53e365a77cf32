"""What it costs to record the TypeScript compiler on Node."""

from pathlib import Path
from typing import Iterator

from bench_v8 import NO_COMPILER, compiler, has_compiler
from harness import Figure
from runtimes import cost


def run(scratch: Path) -> Iterator[Figure]:
    if not has_compiler():
        yield NO_COMPILER
        return
    yield from cost("v8, tsc", ["node", *compiler(scratch, "array-*")], scratch)
