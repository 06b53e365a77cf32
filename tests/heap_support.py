"""Recording a heap, and asking who has how much of it."""

from collections import Counter
from contextlib import contextmanager
from subprocess import PIPE, Popen

from support import SONDE, sonde, sonde_json

MB = 1 << 20
# The sizes in the scene `family`.
FAMILY = {"by_malloc": 1000, "by_calloc": 2000, "by_realloc": 3000, "by_reallocarray": 4000,
          "by_aligned_alloc": 5120, "by_memalign": 6000, "by_valloc": 7000,
          "by_posix_memalign": 8000}


def thrice(sizes):
    return {name: 3 * size for name, size in sizes.items()}


def record_heap(*command, interval=1, options=(), **run_options):
    return sonde("record", f"--heap={interval}", *options, "--", *command, **run_options)


def rows(event, *options):
    """By symbol."""
    return {row["symbol"]: row
            for row in sonde_json("report", "-e", event, "--no-inline", *options)["rows"]}


def own_bytes(event, *options, among=None):
    """By the function that allocated, for those of a program, or for the names in `among`."""
    return Counter({symbol: row["self_period"] for symbol, row in rows(event, *options).items()
                    if row["self_period"] and (symbol in among if among else
                                               "allocations" in (row["module"] or ""))})


@contextmanager
def server(*command, **options):
    """A command that runs the scene `serve`, and a function that has it serve one request."""
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, **options) as process:
        def request(small_blocks_or_scene=0):
            print(small_blocks_or_scene, file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

        try:
            yield process, request
        finally:
            process.stdin.close()


def serving(program, *options, env=None):
    """The same under a recorder, which is the process."""
    return server(SONDE, "record", *options, "--", program, "serve", env=env)
