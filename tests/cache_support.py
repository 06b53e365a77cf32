"""The cache's files, as docs/symbols.md describes them."""

import ctypes
import os
from pathlib import Path

SUFFIX = ".sonde-cache"


def xxh3(data: bytes, seed: int = 0) -> int:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.restype = ctypes.c_uint64
    return int(function(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed)))


def write_entry(path: Path, content: bytes) -> None:
    """An entry that passes the check, whatever it holds."""
    checksum = xxh3(content, xxh3(path.name.encode())) | 1 << 63
    path.write_bytes(content + checksum.to_bytes(8, "little"))
    path.chmod(0o600)


def entries(kind: str = "*") -> list[Path]:
    return sorted(Path(os.environ["SONDE_CACHE_DIR"]).glob(f"{kind}-*{SUFFIX}"))
