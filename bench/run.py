"""Run the benchmarks named on the command line, or all. Exit 1 if a figure falls short."""

import importlib
import os
import sys
import tempfile
from pathlib import Path


def main() -> int:
    files = sorted(Path(__file__).resolve().parent.glob("bench_*.py"))
    topics = sys.argv[1:] or [file.stem.removeprefix("bench_") for file in files]
    short = 0
    for topic in topics:
        print(f"\n== {topic}", flush=True)
        with tempfile.TemporaryDirectory(prefix="sonde-bench-") as scratch:
            os.chdir(scratch)
            os.environ["SONDE_CACHE_DIR"] = f"{scratch}/cache"
            for figure in importlib.import_module(f"bench_{topic}").run(Path(scratch)):
                print(figure, flush=True)
                short += figure.falls_short()
            os.chdir("/")
    print(f"\n{short} figures fall short")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
