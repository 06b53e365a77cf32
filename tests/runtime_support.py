"""What the tests of the language runtimes share."""

import os
from pathlib import Path

import pytest

from attaching import running
from support import SONDE, TIMEOUT, need, run


def prefixes(package):
    """The versions of a conda-forge package that `make test-runtimes` has installed."""
    root = os.environ.get("SONDE_RUNTIMES")
    return sorted(Path(root).glob(f"{package}=*")) if root else []


def need_known_node():
    need("node")
    version = run("node", "-p", "process.versions.node").stdout.strip()
    if int(version.split(".")[0]) not in (18, 20, 22, 24):
        pytest.skip(f"Sonde does not read the Node on PATH, which is {version}")


def record_until_ready(options, command, program=SONDE, **popen_options):
    """Record a command until it prints "ready". Returns what Sonde said.

    The command outlives the shell, so however late Sonde is, its memory is there to read.
    """
    with running(program, "record", *options, "--", "sh", "-c",
                 'exec 3<&0; { "$@" <&3 & } | grep -qx ready', "sh", *command,
                 **popen_options) as taker:
        status = taker.wait(TIMEOUT)
        said = taker.communicate(timeout=TIMEOUT)[1]
    assert status == 0, said
    return said
