"""What ART describes code with: dex files in each form, and its JIT's ELF files."""

import lzma
import os
import re
import struct
from collections import namedtuple
from pathlib import Path

from support import PROGRAMS, need, run

CACHE, METHOD_BYTES = 0x30000000, 64
Method = namedtuple("Method", "name file start size lines")

# The ELF machine, a word, the return register, and the CIE's and the FDE's instructions for
# `compiled_method` of art_code.S, with ART's factors of 1 and -4.
CPUS = {"x86_64": (62, 8, 16, "0c0708 9002 0700 0705", "42 0e10 8c04 4d 0e08 cc"),
        "i386": (3, 4, 8, "0c0404 8801 0700 0703", "41 0e08 8602 4c 0e10 46 0e04 c6"),
        "aarch64": (183, 8, 30, "0c1f00 0700 0701 081d", "44 0e10 9604 9e02 50 0e00 d6 de"),
        "arm": (40, 4, 14, "0c0d00 0700 0701", "42 0e08 8402 8e01")}


def assemble(path):
    need("smali")
    run("smali", "assemble", "-j", "1", "-o", path, PROGRAMS / "smali",
        env={**os.environ, "JAVA_ARGS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"})
    return Path(path).read_bytes()


def methods_of(path):
    """Those with code, as ART's own dexdump reads them. Offsets are in bytes."""
    need("dexdump")
    found = []
    # It takes each code item to have the header of a standard file.
    excess = 12 * Path(path).read_bytes().startswith(b"cdex")
    dump = run("dexdump", "-d", "-i", "-j", path, errors="replace").stdout
    for part in dump.split("\nClass #")[1:]:
        file = re.search(r"source_file_idx +: \S+ \((.*)\)", part)[1]
        for size, name, start, positions in re.findall(
                r"insns size +: (\d+).*\n.*\|\[\w+\] ([^:]+):.*\n(\w+):(?s:.*?)positions +: \n"
                r"((?: +0x.*\n)*)", part):
            lines = [(2 * int(unit, 16), int(line))
                     for unit, line in re.findall(r"0x(\w+) line=(\d+)", positions)]
            found.append(Method(name, None if file == "unknown" else file,
                                int(start, 16) - excess, 2 * int(size), lines))
    return found


def line_at(method, offset):
    return next((line for start, line in reversed(method.lines) if start <= offset), None)


def uleb(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + uleb(value >> 7)


def ulebs(data, at):
    while True:
        end = next(end for end in range(at, len(data)) if data[end] < 128) + 1
        yield sum((byte & 127) << 7 * place for place, byte in enumerate(data[at:end]))
        at = end


def in_container(dex):
    """The file as a later member of a container (version 41), and the offset of its header."""
    header = bytearray(dex[:112]) + struct.pack("<2I", len(dex) + 120, len(dex))
    header[4:7] = b"041"
    struct.pack_into("<2I", header, 32, 120, 120)
    return bytes(112) + dex[112:] + header, len(dex)


def compact(dex, padded=(), shared=None):
    """The file as compact dex. The methods at the offsets `padded` get so many nops that their size
    needs a preheader. `shared` maps a method's offset to that of one whose code it gets."""
    data, debug_infos, items = bytearray(dex), {}, {}
    count, classes = struct.unpack_from("<2I", dex, 96)
    ids = bytearray(dex[:classes + 32 * count])

    def code_item(old):
        units = struct.unpack_from("<I", dex, old + 12)[0]
        nops = 4096 * (old + 16 in padded)
        data.extend(bytes(len(data) % 2) + struct.pack("<2H", 0, nops))
        start = len(data)
        data.extend(struct.pack("<2H", 0xf100, units << 5 | 16 * bool(nops)))
        data.extend(dex[old + 16:old + 16 + 2 * units] + bytes(2 * nops))
        return start

    for at in range(classes + 24, classes + 32 * count, 32):
        old = ulebs(dex, struct.unpack_from("<I", dex, at)[0])
        new = [next(old) for _ in range(4)]
        new += [next(old) for _ in range(2 * (new[0] + new[1]))]
        for methods in new[2:4]:
            index = 0
            for _ in range(methods):
                step, flags, code = next(old), next(old), next(old)
                index += step
                if code:
                    debug_infos[index] = struct.unpack_from("<I", dex, code + 8)[0]
                    code = (shared or {}).get(code + 16, code + 16) - 16
                    items[code] = items.get(code) or code_item(code)
                new += [step, flags, items.get(code, 0)]
        struct.pack_into("<I", ids, at, len(data))
        data.extend(b"".join(map(uleb, new)))
    known = [debug_infos[index] for index in sorted(debug_infos) if debug_infos[index]]
    mask = sum(1 << index for index, offset in debug_infos.items() if offset)
    data.extend(bytes(-len(data) % 4))
    blocks = len(data)
    data.extend(struct.pack("<I", 4) + struct.pack(">H", mask))
    data.extend(b"".join(uleb((b - a) % 2**32) for a, b in zip([min(known), *known], known)))
    for at in range(60, 104, 8):
        struct.pack_into("<I", ids, at, struct.unpack_from("<I", ids, at)[0] + 24)
    ids[:8] = b"cdex001\0"
    struct.pack_into("<2I", ids, 32, len(ids) + 24, 136)
    struct.pack_into("<2I", ids, 104, len(data), len(ids) + 24)
    return bytes(ids[:112] + struct.pack("<6I", 0, blocks, 0, min(known), 0, 0) + ids[112:] + data)


def elf(cpu, start, size, sections):
    """With no program headers, and a .text that has no bytes. A section is (type, link, bytes)."""
    machine, word = CPUS[cpu][:2]
    header, row = ("<16sHHI3QI6H", "<2I4Q2I2Q") if word == 8 else ("<16sHHI3II6H", "<10I")
    names = b"\0".join(name.encode() for name in ["", ".text", *sections, ".shstrtab", ""])
    body = bytearray(struct.calcsize(header))
    rows = [bytes(struct.calcsize(row)), struct.pack(row, 1, 8, 6, start, 0, size, 0, 0, 1, 0)]
    for name, (kind, link, content) in {**sections, ".shstrtab": (3, 0, names)}.items():
        body += bytes(-len(body) % 8)
        rows.append(struct.pack(row, names.index(name.encode() + b"\0"), kind, 0, 0, len(body),
                                len(content), link, 0, 1, 0))
        body += content
    body += bytes(-len(body) % 8)
    struct.pack_into(header, body, 0, b"\x7fELF" + bytes([word // 4, 1, 1]), 3, machine, 1, 0, 0,
                     len(body), 0, struct.calcsize(header), 0, 0, struct.calcsize(row), len(rows),
                     len(rows) - 1)
    return bytes(body) + b"".join(rows)


def jit_file(methods, cpu="x86_64", compressed=False):
    """`methods` maps places in the JIT's cache to names."""
    _, word, return_register, common, own = CPUS[cpu]
    thumb_bit, pair = cpu == "arm", "<2Q" if word == 8 else "<2I"

    def record(body):
        body += bytes(-(len(body) + 4) % word)
        return struct.pack("<I", len(body)) + body

    names, symbols = b"\0", bytes(24 if word == 8 else 16)
    frames = record(b"\xff\xff\xff\xff\1zR\0\1\x7c" + bytes([return_register, 1, 3 + word // 8])
                    + bytes.fromhex(common))
    for place, name in methods.items():
        address = CACHE + place * METHOD_BYTES
        extent, kind = struct.pack(pair, address + thumb_bit, METHOD_BYTES), b"\x12\0\1\0"
        symbols += struct.pack("<I", len(names)) + (kind + extent if word == 8 else extent + kind)
        names += name.encode() + b"\0"
        frames += record(bytes(4) + struct.pack(pair, address, METHOD_BYTES) + b"\0"
                         + bytes.fromhex(own))
    text = (CACHE + min(methods) * METHOD_BYTES + (thumb_bit and len(methods) > 1),
            (max(methods) + 1 - min(methods)) * METHOD_BYTES)
    plain = elf(cpu, *text, {".strtab": (3, 0, names), ".symtab": (2, 2, symbols),
                             ".debug_frame": (1, 0, frames)})
    if not compressed:
        return plain
    return elf(cpu, *text, {".gnu_debugdata": (1, 0, lzma.compress(plain, preset=0))})
