"""Recordings with exact contents, written by bench/made_up.c, which describes the fields."""

import random
import subprocess
from functools import cache
from pathlib import Path
from urllib.parse import quote

from support import BUILD

MS = 1_000_000
START_NS = 1000 * MS
PID = 100
CHANGE_EXEC, CHANGE_EXIT, CHANGE_RUN = 2, 3, 4
HOSTILE = ['</script><script>document.title="owned"</script>', "<img src=x onerror=alert(1)>",
           "a;b\"c'd&amp;]]><!--", "line\nbreak", "\x1b[2Jescape", "__proto__", "%s%n\uffff"]
# A thread's name that the kernel cut in the middle of a character.
CUT_NAME = "caf\u00e9".encode()[:-1]


@cache
def escaped(text):
    return quote(text, safe="|@/")


def sample(time_ms, frames, period=MS, event="cpu-clock", tid=100, comm="app", stop="root"):
    """`frames` run from the root. A time of None is unknown."""
    time_ns = 0 if time_ms is None else START_NS + round(time_ms * MS)
    fields = [time_ns, period, event, tid, escaped(comm), stop]
    return "\t".join([*map(str, fields), *map(escaped, frames)])


def write(path, lines, command="app"):
    with open(path, "wb") as out:
        subprocess.run([BUILD / "bench" / "made_up", command], stdout=out, check=True,
                       input="".join(line + "\n" for line in lines).encode())
    return Path(path)


def mixed(counts, seed=0, **fields):
    """So many samples of each stack, such as "main;work", shuffled, a millisecond apart."""
    stacks = [stack for stack, count in counts.items() for _ in range(count)]
    random.Random(seed).shuffle(stacks)
    return [sample(i, stack.split(";"), **fields) for i, stack in enumerate(stacks)]


def phased(counts):
    """The same, with each stack in a stretch of time of its own."""
    stacks = [stack for stack, count in counts.items() for _ in range(count)]
    return [sample(i, stack.split(";")) for i, stack in enumerate(stacks)]


def command_runs(runs, ended="command", status=0):
    """Lists of samples as the runs of `record --repeat`."""
    lines = [line for run in runs for line in [f"change\t{CHANGE_RUN}\t{PID}", *run]]
    return [*lines, f"property\tended\t{ended}", f"property\texit_status\t{status}"]


def hostile(count=100):
    return [sample(i * count + j, ["main", f"{name}|{name}"], tid=100 + i,
                   comm=name if i else CUT_NAME)
            for i, name in enumerate(HOSTILE) for j in range(count)]
