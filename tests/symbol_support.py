"""Asking Sonde about chosen addresses, through a perf.data that has a sample at each."""

import sys
from pathlib import Path

from support import ROOT, read_samples

sys.path.append(str(ROOT / "bench"))
import symbol_probe as probe  # noqa: E402

CHAIN = ["innermost", "middle", "hidden"]


def addresses_in(binary, name):
    start, size = next((start, size) for start, size, symbol in probe.functions(Path(binary))
                       if symbol.startswith(name))
    return range(start, start + size)


def probe_function(binary, name="hidden", mapped_as=""):
    addresses = addresses_in(binary, name)
    return probe.write_probe(Path("probe.data"), Path(binary), addresses, mapped_as)


def chains(samples):
    """The distinct lists of names for the leaves of the samples, innermost first."""
    found = []
    for frames in (sample["frames"] for sample in samples):
        count = 1 + next(i for i, frame in enumerate(frames) if not frame["inlined"])
        chain = [frame["symbol"] for frame in frames[:count]]
        found += [] if chain in found else [chain]
    return found


def read_chains(path, *options):
    return chains(read_samples(path, *options))
