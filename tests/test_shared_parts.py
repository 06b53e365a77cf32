"""Files whose parts all point at one large part cost their size, and not its square.

Each file is made twice. With few sharers the answer shows that Sonde reads those parts at all. With
many it shows that Sonde gave up, which takes no clock to see.
"""

import json
import struct
from pathlib import Path

import pytest

from support import SONDE, need, run, sonde
from symbol_support import probe

CODE = 0x1000
PROGBITS, SYMTAB, STRTAB, RELA = 1, 2, 3, 4
ALLOCATED = 2
MAX_KB = 200_000


def elf(contents, headers):
    """A header is a name, a type, the index of its content, and the number of a linked section.
    Every section is said to lie at the start of the code."""
    names = b"\0" + b"".join(name + b"\0" for name in dict.fromkeys(h[0] for h in headers))
    contents, headers = [*contents, names], [*headers, (b"", STRTAB, len(contents), 0)]
    body, extents = bytes(64), []
    for content in contents:
        extents.append((120 + len(body), len(content)))
        body += content + bytes(-len(content) % 8)
    table = bytes(64) + b"".join(
        struct.pack("<IIQQQQIIQQ", names.index(name + b"\0"), kind, ALLOCATED, CODE,
                    *extents[index], link, 0, 1, 24 * (kind in (SYMTAB, RELA)))
        for name, kind, index, link in headers)
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 2, 62, 1, CODE, 64, 120 + len(body), 0,
                         64, 56, 1, 64, len(headers) + 1, len(headers))
    return header + struct.pack("<II6Q", 1, 5, 120, CODE, CODE, 64, 64, 1) + body + table


def frames_at(file, *offsets):
    """The innermost frame at each offset in the code. The reading must fit in MAX_KB."""
    need("time")
    Path("input").write_bytes(file)
    probe.write_samples(Path("perf.data"), probe.mapping(CODE, 64, 120, "/input", "", 2),
                        [CODE + offset for offset in offsets], 2)
    done = run("time", "-f", "%M", "-o", "peak", SONDE, "script", "--json", "--symfs", ".",
               "-i", "perf.data")
    assert int(Path("peak").read_text()) < MAX_KB
    return [json.loads(line)["frames"][0] for line in done.stdout.splitlines()]


def symbol(name, address):
    return struct.pack("<IBBHQQ", name, 0x12, 0, 1, address, 1)


@pytest.mark.parametrize("sharers, name", [(1, "last"), (4000, None)])
def test_units_that_start_all_over_one_table_of_abbreviations(sharers, name):
    entry = bytes([1, 0x11, 0, *[3, 8] * 4, 0, 0])
    shared, extent = entry * 4000 + b"\0", [0x11, 1, 0x12, 7]  # low_pc and high_pc
    units = b"".join(struct.pack("<IHIBB", 8, 4, i * len(entry), 8, 2) for i in range(sharers))
    own = bytes([1, 0x11, 1, *extent, 0, 0, 2, 0x2e, 0, *extent, 3, 8, 0, 0, 0])
    last = struct.pack("<HIBBQQBQQ6s", 4, len(shared), 8, 1, CODE, 64, 2, CODE, 64, b"last")
    file = elf([units + struct.pack("<I", len(last)) + last, shared + own],
               [(b".debug_info", PROGBITS, 0, 0), (b".debug_abbrev", PROGBITS, 1, 0)])
    assert frames_at(file, 0)[0]["symbol"] == name


@pytest.mark.parametrize("sharers, name", [(1, "g"), (4000, None)])
def test_sections_that_are_all_one_symbol_table(sharers, name):
    shared = b"".join(symbol(1, CODE + 1 + i) for i in range(4000))
    file = elf([b"\0f\0g\0", shared, symbol(3, CODE) * 4000],
               [(b".strtab", STRTAB, 0, 0), *[(b".symtab", SYMTAB, 1, 1)] * sharers,
                (b".symtab", SYMTAB, 2, 1)])
    assert [frame["symbol"] for frame in frames_at(file, 0, 1)] == [name, "f"]


def with_stubs(name, stub_count, relocation_count, section_count):
    slot = 0x100000
    stubs = b"".join(struct.pack("<2si10x", b"\xff\x25", slot - (CODE + 16 * i + 6))
                     for i in range(stub_count))
    symbols = bytes(24) + struct.pack("<IB19x", 1, 0x12)
    relocations = struct.pack("<3Q", slot, 1 << 32 | 7, 0) * relocation_count
    return elf([b"\0" + name + b"\0", symbols, stubs, relocations],
               [(b".strtab", STRTAB, 0, 0), (b".symtab", SYMTAB, 1, 1), (b".plt", PROGBITS, 2, 0),
                *[(b".rela.plt", RELA, 3, 2)] * section_count])


def test_stubs_that_share_a_long_name():
    (first,) = frames_at(with_stubs(b"f" * 200_000, 4000, 1, 1), 0)
    assert first["symbol"] == "f" * 200_000 + "@plt"


@pytest.mark.parametrize("sharers, name", [(1, "f@plt"), (100, None)])
def test_sections_that_share_relocations(sharers, name):
    assert frames_at(with_stubs(b"f", 1, 1000, sharers), 0)[0]["symbol"] == name


@pytest.mark.parametrize("letters, name", [(1, f"input+{CODE:#x}"), (4000, "[input]")])
def test_frame_entries_that_share_an_endless_augmentation(letters, name):
    """Code without a symbol is named by the start of its entry, if that can be read."""
    common = b"\xff\xff\xff\xff\1z" + b"S" * letters + b"\0\1\x78\x10\0\x0c\7\x08\x90\1"
    entries = struct.pack("<IIQQB", 21, 0, CODE, 64, 0) * 1000
    frames_at(elf([struct.pack("<I", len(common)) + common + entries],
                  [(b".debug_frame", PROGBITS, 0, 0)]), 8)
    assert name in sonde("report", "--symfs", ".", "-i", "perf.data").stdout.split()
