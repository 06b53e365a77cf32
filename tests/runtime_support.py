"""What the tests of the language runtimes share."""

import os
from pathlib import Path


def prefixes(package):
    """The versions of a conda-forge package that `make test-runtimes` has installed."""
    root = os.environ.get("SONDE_RUNTIMES")
    return sorted(Path(root).glob(f"{package}=*")) if root else []
