"""What it costs to record javac, which keeps two CPUs busy."""

from pathlib import Path
from typing import Iterator

from bench_jvm import NO_JDK, find_jdk, javac_command
from harness import Figure
from runtimes import cost


def run(scratch: Path) -> Iterator[Figure]:
    jdk = find_jdk()
    if not jdk:
        yield NO_JDK
        return
    javac = javac_command(jdk, scratch / "sources", r"java\.base/java/util/regex/.*\.java")
    yield from cost("jvm, javac", javac, scratch)
