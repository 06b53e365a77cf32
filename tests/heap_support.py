"""Recording a heap, and asking who has how much of it."""

from collections import Counter
from contextlib import contextmanager
from subprocess import PIPE, Popen

from support import SONDE, sonde, sonde_json

MB = 1 << 20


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
def serving(program, *options, env=None):
    """The recorder of the scene `serve`, and a function that has it serve one request."""
    with Popen([SONDE, "record", *options, "--", program, "serve"], stdin=PIPE, stdout=PIPE,
               stderr=PIPE, text=True, env=env) as recorder:
        def request(small_blocks=0):
            print(small_blocks, file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "done\n"

        try:
            yield recorder, request
        finally:
            recorder.stdin.close()
