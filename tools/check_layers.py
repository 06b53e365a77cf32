"""Check that includes point down the layers, and that only the command line prints or exits."""

import re
import sys
from pathlib import Path
from typing import Iterator

LAYERS = ["base", "binary", "unwind", "kernel", "process", "profile", "runtime", "pipeline",
          "record", "config",
          "import", "report", "export", "fleet", "reach",
          "remote", "symfs", "daemon", "cli"]
# Code that runs inside other programs includes nothing of Sonde's. Any layer may read the
# headers in which it declares what it shares.
IN_PROCESS = "inprocess"
INCLUDE = re.compile(r'#include "(\w+)/')
PRINTS_OR_EXITS = re.compile(r"(?<![\w.>])(printf|puts|perror|exit)\(|[(, ]std(out|err)[,)]")


def faults(path: Path) -> Iterator[str]:
    layer = path.parts[1]
    if layer == IN_PROCESS:
        allowed = [IN_PROCESS, "sonde"]
    else:
        allowed = LAYERS[:LAYERS.index(layer) + 1] + [IN_PROCESS, "sonde"]
    for number, line in enumerate(path.read_text().splitlines(), 1):
        include = INCLUDE.match(line)
        if include and include[1] not in allowed:
            yield f"{path}:{number}: {layer} must not include {include[1]}"
        if layer not in ("cli", IN_PROCESS) and PRINTS_OR_EXITS.search(line):
            yield f"{path}:{number}: only cli prints or exits"


def main() -> int:
    found = [fault for path in sorted(Path("src").rglob("*.[ch]")) for fault in faults(path)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
