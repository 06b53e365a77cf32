"""Memory with ART's two lists in it, for fuzz/art.c."""

import struct

import art_files
from art_files import CPUS, jit_file

MEMORY = 0x10000


def memory_with(cpu, seqlock, lists):
    """Each of the two lists maps timestamps to files."""
    word = "Q" if CPUS[cpu][1] == 8 else "I"
    entry = struct.Struct(f"<3{word}{'4x' * (cpu == 'arm')}2QI")
    memory = bytearray(128)
    for descriptor, files in zip((0, 64), lists):
        head = 0
        for timestamp, file in files.items():
            address = MEMORY + len(memory)
            memory += entry.pack(head, 0, address + entry.size, len(file), timestamp, 2) + file
            head = address
        struct.pack_into(f"<2I2{word}8s4I", memory, descriptor, 1, 0, 0, head, b"Android2", 0, 56,
                         entry.size, seqlock)
    return memory


def seeds(files):
    dex = art_files.assemble(files / "classes.dex")
    found = []
    for number, cpu in enumerate(CPUS):
        dex_files = {1: art_files.compact(dex) if number % 2 else dex}
        one, both = {0: "shop.Cart.total"}, {0: "shop.Cart.total", 2: "void a.B.run(int)"}
        halves = [memory_with(cpu, 4, [{1: b"", 2: jit_file(one, cpu)}, dex_files]),
                  memory_with(cpu, 12, [{1: b"", 4: jit_file(both, cpu, number > 1)}, dex_files])]
        # The size chooses the CPU.
        size = max(map(len, halves)) // 4 * 4 + 4 + number
        found.append(b"".join(half.ljust(size, b"\0") for half in halves))
    return found
