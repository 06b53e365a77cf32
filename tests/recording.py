"""Recording test programs, and asking what their stacks were."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import IS_ROOT, SONDE, read_samples, sonde, user_symbols

NOBODY = 65534
FIRST_UNUSED_ID, UNUSED_IDS = 30000, 30000


def record(*command, options=(), output="sonde.data", **run_options):
    """Record a command. Returns its samples."""
    sonde("record", "-o", output, *options, "--", *command, **run_options)
    return read_samples(output, "--no-inline")


def callers(sample):
    """User symbols, leaf first, without the suffixes of the compiler's clones."""
    return [symbol and symbol.split(".constprop")[0].split(".isra")[0]
            for symbol in user_symbols(sample)]


def with_leaf(samples, symbol, least=10):
    """The samples taken in a function's own code. There must be some."""
    found = [sample for sample in samples
             if sample["frames"] and not sample["frames"][0]["kernel"]
             and callers(sample)[0] == symbol]
    assert len(found) >= least, f"{len(found)} of {len(samples)} samples are in {symbol}"
    return found


def assert_stacks(samples, chain, stop="root"):
    for sample in samples:
        assert callers(sample)[:len(chain)] == chain
        assert sample["stop"] == stop


@contextmanager
def ordinary_user(*programs):
    """A directory with copies of Sonde and the programs, and options that run them unprivileged.

    Each process of the tests has a user of its own, as a user's recordings share locked memory.
    """
    user = FIRST_UNUSED_ID + os.getpid() % UNUSED_IDS
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        for program in (SONDE, *programs):
            shutil.copy(program, directory)
        options = {"user": user, "group": NOBODY, "extra_groups": []} if IS_ROOT else {}
        yield Path(directory), {"cwd": directory, **options}
