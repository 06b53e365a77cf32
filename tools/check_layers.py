"""Check that includes point down the layers, that no modules form a circle, and that only the
command line prints or exits.

A module is a .c file, a .h file, or the pair. It depends on those that it includes, and on those
that define a function or a table that it names, whichever header declares that.
"""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Iterator

LAYERS = ["base", "cache", "elf", "dwarf", "binary", "unwind", "os", "perf", "process", "profile",
          "runtime", "pipeline", "probe", "engine", "session", "stat", "config", "import", "report",
          "export", "fleet", "reach", "remote", "symfs", "daemon", "cli"]
# Code that runs inside other programs includes nothing of Sonde's. Any layer may read the
# headers in which it declares what it shares.
IN_PROCESS = "inprocess"
INCLUDE = re.compile(r'#include "(\w+)/')
PRINTS_OR_EXITS = re.compile(r"(?<![\w.>])(printf|puts|perror|exit)\(|[(, ]std(out|err)[,)]")
INCLUDED_MODULE = re.compile(r'^#include "([\w/]+)\.h"', re.M)
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", re.S)
ATTRIBUTE = re.compile(r"__attribute__\(\(.*?\)\)+ ?")
# As clang-format lays them out: only what is at file scope starts in the first column.
DEFINITION = re.compile(r"^(?=\w)([^(=;{}#]*?)\b([a-z]\w*)(?:\([^;{]*\)\n\{|(?:\[\w*\])* =)", re.M)
CALL_OR_ADDRESS = re.compile(r"(?<![\w.>])(\w+)[(\[]|&(\w+)|[=,{] ?(\w+)(?=[,;}])")
DECLARATION = re.compile(r"^(?=\w)[^;{}#]*;", re.M)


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


def dependencies(paths: list[Path]) -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {}
    named: dict[str, set[str]] = {}
    definers: dict[str, str] = {}
    for path in paths:
        module, text = str(Path(*path.parts[1:]).with_suffix("")), path.read_text()
        graph.setdefault(module, set()).update(INCLUDED_MODULE.findall(text))
        code = ATTRIBUTE.sub("", COMMENT_OR_LITERAL.sub("", text))
        defined = {name: head for head, name in DEFINITION.findall(code)}
        # What is EXPORTED stands in front of libc's function of that name.
        definers.update({name: module for name, head in defined.items()
                         if not {"static", "EXPORTED"} & set(head.split())})
        uses = CALL_OR_ADDRESS.findall(DECLARATION.sub("", code))
        named.setdefault(module, set()).update({"".join(use) for use in uses} - defined.keys())
    for module, names in named.items():
        # Between folders the layers decide, and programs of their own may share a name.
        graph[module] |= {definers[name] for name in names & definers.keys()
                          if Path(definers[name]).parts[0] == Path(module).parts[0]}
        graph[module].discard(module)
    return graph


def circles(graph: dict[str, set[str]]) -> Iterator[str]:
    """Each circle that is found loses one dependency, so that the next can show."""
    while True:
        try:
            TopologicalSorter({module: sorted(graph[module]) for module in graph}).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            graph[circle[0]].remove(circle[1])
            yield "a circle of modules: " + " -> ".join(circle)


def main() -> int:
    paths = sorted(Path("src").rglob("*.[ch]"))
    found = [fault for path in paths for fault in faults(path)]
    found += circles(dependencies(paths))
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
