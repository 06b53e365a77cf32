"""Files whose parts all point at one large part cost their size, and not its square."""

import struct
from pathlib import Path

import pytest

from support import BUILD, need, run

CODE = 0x1000
PROGBITS, SYMTAB, STRTAB, RELA = 1, 2, 3, 4
ALLOCATED = 2
MOST_KB = 200_000


def elf(contents, headers):
    """A header is a name, a type, the index of its content, and the number of a linked section.
    Every section is said to lie at the start of the code."""
    names = b"\0" + b"".join(name + b"\0" for name in dict.fromkeys(h[0] for h in headers))
    contents, headers = [*contents, names], [*headers, (b"", STRTAB, len(contents), 0)]
    body, places = bytes(64), []
    for content in contents:
        places.append((120 + len(body), len(content)))
        body += content + bytes(-len(content) % 8)
    table = bytes(64) + b"".join(
        struct.pack("<IIQQQQIIQQ", names.index(name + b"\0"), kind, ALLOCATED, CODE,
                    *places[index], link, 0, 1, 24 * (kind in (SYMTAB, RELA)))
        for name, kind, index, link in headers)
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 2, 62, 1, CODE, 64, 120 + len(body), 0,
                         64, 56, 1, 64, len(headers) + 1, len(headers))
    return header + struct.pack("<II6Q", 1, 5, 120, CODE, CODE, 64, 64, 1) + body + table


def replay(target, content):
    Path("input").write_bytes(content)
    return ["env", f"SONDE_FUZZ_TARGET={target}", BUILD / "sonde-fuzz", "0", "input"]


def peak_kb(command):
    need("time")
    run("time", "-f", "%M", "-o", "peak", *command)
    return int(Path("peak").read_text())


def test_units_that_start_all_over_one_table_of_abbreviations():
    count, entry = 4000, bytes([1, 0x11, 0, *[3, 8] * 4, 0, 0])
    units = b"".join(struct.pack("<IHIBB", 8, 4, i * len(entry), 8, 2) for i in range(count))
    file = elf([units, entry * count],
               [(b".debug_info", PROGBITS, 0, 0), (b".debug_abbrev", PROGBITS, 1, 0)])
    assert peak_kb(replay("elf", file)) < MOST_KB


def test_sections_that_are_all_one_symbol_table():
    symbols = b"".join(struct.pack("<IBBHQQ", 1, 0x12, 0, 1, CODE + i, 1) for i in range(4000))
    file = elf([b"\0f\0", symbols],
               [(b".strtab", STRTAB, 0, 0), *[(b".symtab", SYMTAB, 1, 1)] * 4000])
    assert peak_kb(replay("elf", file)) < MOST_KB


@pytest.mark.parametrize("sections", [1, 30_000])
def test_stubs_that_share_a_long_name_and_sections_that_share_relocations(sections):
    """Without a limit the latter take many minutes."""
    slot = 0x100000
    stubs = b"".join(struct.pack("<2si10x", b"\xff\x25", slot - (CODE + 16 * i + 6))
                     for i in range(4000))
    symbols = bytes(24) + struct.pack("<IB19x", 1, 0x12)
    relocations = struct.pack("<3Q", slot, 1 << 32 | 7, 0) * 200_000
    file = elf([b"\0" + b"f" * 200_000 + b"\0", symbols, stubs, relocations],
               [(b".strtab", STRTAB, 0, 0), (b".symtab", SYMTAB, 1, 1), (b".plt", PROGBITS, 2, 0),
                *[(b".rela.plt", RELA, 3, 2)] * sections])
    assert peak_kb(replay("elf", file)) < MOST_KB


def test_frame_entries_that_share_an_endless_augmentation():
    """Without a limit this takes many minutes."""
    common = b"\xff\xff\xff\xff\1z" + b"S" * 4_000_000 + b"\0\1\x78\x10\0"
    entries = struct.pack("<IIQQB", 21, 0, CODE, 64, 0) * 200_000
    run(*replay("unwind", elf([struct.pack("<I", len(common)) + common + entries],
                              [(b".debug_frame", PROGBITS, 0, 0)])))
