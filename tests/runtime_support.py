"""What the tests of the language runtimes share."""

import os
from pathlib import Path

import pytest

from support import need, run


def prefixes(package):
    """The versions of a conda-forge package that `make test-runtimes` has installed."""
    root = os.environ.get("SONDE_RUNTIMES")
    return sorted(Path(root).glob(f"{package}=*")) if root else []


def need_known_node():
    need("node")
    version = run("node", "-p", "process.versions.node").stdout.strip()
    if int(version.split(".")[0]) not in (18, 20, 22, 24):
        pytest.skip(f"Sonde does not read the Node on PATH, which is {version}")
