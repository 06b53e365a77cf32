"""What it costs to record gofmt on Go's own sources."""

from pathlib import Path
from typing import Iterator

from bench_go import NO_GO, gofmt_and_sources
from harness import Figure, is_installed
from runtimes import cost


def run(scratch: Path) -> Iterator[Figure]:
    if not is_installed("go"):
        yield NO_GO
        return
    gofmt, sources = gofmt_and_sources()
    yield from cost("go, gofmt", [gofmt, "-l", sources / "net", sources / "syscall"], scratch)
