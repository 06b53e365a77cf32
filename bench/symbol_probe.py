"""Asks Sonde and llvm-symbolizer about the same addresses of a binary. The tests use it too."""

import json
import os
import random
import struct
import subprocess
from pathlib import Path
from typing import Any, Optional, Sequence, Union

BASE = 0x7000_0000_0000
Word = Union[str, Path]
# A function, a file and a line. What is unknown is "" or 0.
Frame = tuple[str, str, int]


def output_of(*command: Word, text: Optional[str] = None) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True, input=text).stdout


def build_id(binary: Path) -> str:
    notes = output_of("readelf", "-nW", binary).partition("Build ID: ")[2]
    return notes.split()[0] if notes else ""


def functions(binary: Path) -> list[tuple[int, int, str]]:
    """The start, size and mangled name of each."""
    rows = [line.split() for line in output_of("readelf", "-sW", binary).splitlines()]
    return [(int(row[1], 16), int(row[2], 0), row[7]) for row in rows
            if len(row) > 7 and row[3] == "FUNC" and row[6] != "UND"]


def draw_addresses(binary: Path, count: int) -> list[int]:
    """Each byte of each function has the same chance."""
    extents = sorted({(start, size) for start, size, _ in functions(binary) if size})
    chance = random.Random(1)
    drawn = chance.choices(extents, [size for _, size in extents], k=count)
    return [start + chance.randrange(size) for start, size in drawn]


def code_segment(binary: Path) -> tuple[int, int, int]:
    """Its file offset, address and size."""
    row = next(line.split() for line in output_of("readelf", "-lW", binary).splitlines()
               if "LOAD" in line and " E " in line)
    return int(row[1], 16), int(row[2], 16), int(row[4], 16)


def record(kind: int, misc: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def mapping(start: int, size: int, offset: int, name: str, identity: str, mode: int) -> bytes:
    """An MMAP2 record, in kernel mode (1) or user mode (2), with a build id if there is one."""
    digits = bytes.fromhex(identity)
    body = struct.pack("<iiQQQB3x20sII", 1 if mode == 2 else -1, 1, start, size, offset,
                       len(digits), digits, 5, 2)
    return record(10, mode | (1 << 14 if digits else 0), body + name.encode() + b"\0")


def write_samples(path: Path, mappings: bytes, addresses: Sequence[int], mode: int) -> Path:
    """A perf.data with one sample, of an address and a thread, at each address."""
    attr = struct.pack("<IIQQQ", 1, 112, 0, 1, 3).ljust(112 + 16, b"\0")
    data = mappings + b"".join(record(9, mode, struct.pack("<Qii", address, 1, 1))
                               for address in addresses)
    header = struct.pack("<8s8Q32x", b"PERFILE2", 104, len(attr), 104, len(attr),
                         104 + len(attr), len(data), 0, 0)
    path.write_bytes(header + attr + data)
    return path


def write_probe(path: Path, binary: Path, addresses: Sequence[int], name: str = "") -> Path:
    """A perf.data with a sample at each ELF address of `binary`, which was mapped as `name`."""
    offset, start, size = code_segment(binary)
    mapped = mapping(BASE + start, size, offset, name or str(binary.resolve()), build_id(binary), 2)
    return write_samples(path, mapped, [BASE + address for address in addresses], 2)


def frame(function: Any, file: Any, line: Any) -> Frame:
    return function or "", os.path.normpath(file) if file and line else "", line or 0


def ask_sonde(sonde: Path, probe: Path, *options: Word) -> list[list[Frame]]:
    text = output_of(sonde, "script", "--json", "--no-demangle", "-i", probe, *options)
    return [[frame(each["symbol"], each["file"], each["line"])
             for each in json.loads(line)["frames"]] for line in text.splitlines()]


def ask_llvm(binary: Path, addresses: Sequence[int]) -> list[list[Frame]]:
    text = output_of("llvm-symbolizer", "--no-demangle", "--output-style=JSON", f"--obj={binary}",
                     text="".join(f"{address:#x}\n" for address in addresses))
    return [[frame(each["FunctionName"], each["FileName"], each["Line"])
             for each in json.loads(line)["Symbol"]] for line in text.splitlines()]


def differences(binary: Path, ours: list[list[Frame]],
                theirs: list[list[Frame]]) -> list[tuple[list[Frame], list[Frame]]]:
    """Two symbols of one address, such as those of a constructor, count as one name."""
    places: dict[str, set[int]] = {}
    for start, _, name in functions(binary):
        places.setdefault(name, set()).add(start)

    def agree(mine: list[Frame], other: list[Frame]) -> bool:
        are_aliases = bool(places.get(mine[-1][0], set()) & places.get(other[-1][0], set()))
        return mine == other or (
            are_aliases and mine[:-1] == other[:-1] and mine[-1][1:] == other[-1][1:])

    return [pair for pair in zip(ours, theirs, strict=True) if not agree(*pair)]
