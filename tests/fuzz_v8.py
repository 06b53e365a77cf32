"""The memory of a real Node for fuzz/v8.c, and the first changes to it."""

import os
import random
import re
import struct
import time
from itertools import takewhile
from pathlib import Path

from attaching import running, stopped
from support import PROGRAMS

PAGE = 4096
IS_PRESENT = 1 << 63
NODE = ["node", "--allow-natives-syntax", "--expose-gc", "--trace-gc", "--single-threaded"]


def present_pages(pid, start, end):
    with open(f"/proc/{pid}/pagemap", "rb", 0) as pagemap:
        entries = os.pread(pagemap.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
    return [start + index * PAGE for index, (entry,) in enumerate(struct.iter_unpack("Q", entries))
            if entry & IS_PRESENT]


def save_pages(pid, isolate, sp, files):
    mappings = [(int(start, 16), int(end, 16), int(offset, 16), permissions, path)
                for start, end, permissions, offset, path in re.findall(
                    r"^(\w+)-(\w+) (r\S+) (\w+) \S+ \S+ *(.*)$",
                    Path(f"/proc/{pid}/maps").read_text(), re.M)]
    binary = next((path for *_, path in mappings if "/libnode.so" in path),
                  os.readlink(f"/proc/{pid}/exe"))
    (files / "v8-binary").symlink_to(binary)
    code = [mapping[:3] for mapping in mappings if "x" in mapping[3] and mapping[4] in (binary, "")]
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(files / "v8.pages", "wb") as out:
        out.write(struct.pack("<3Q", isolate, sp, len(code)))
        out.writelines(struct.pack("<3Q", *mapping) for mapping in code)
        for start, end, _, _, path in mappings:
            if path in ("", "[heap]", "[stack]"):
                for address in present_pages(pid, start, end):
                    out.write(struct.pack("<Q", address) + os.pread(memory.fileno(), PAGE, address))


def seeds(files):
    with running("stdbuf", "-oL", *NODE, PROGRAMS / "node" / "waiting.js") as node:
        said = "".join(takewhile(lambda line: line != "ready\n", node.stdout))
        isolate = int(re.search(r"\[\d+:(0x\w+)", said)[1], 16)
        # Until it is in a call whose first argument is its input.
        while (call := Path(f"/proc/{node.pid}/syscall").read_text().split())[1:2] != ["0x0"]:
            assert node.poll() is None, node.stderr.read()
            time.sleep(0.01)
        with stopped(node):
            save_pages(node.pid, isolate, int(call[-2], 16), files)
    return [random.Random(size).randbytes(size) for size in (8, 129, 512, 2049)]
