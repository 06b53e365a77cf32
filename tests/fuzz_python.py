"""The memory of a real Python for fuzz/python.c, and the first changes to it."""

import os
import random
import re
import struct
import time
from pathlib import Path

from attaching import running, stopped
from fuzz_v8 import PAGE, present_pages

# It waits below a method, a generator, a call from C and a recursion.
PROGRAM = """
import ctypes, os, sys
class Wärter:
    def wait(self, depth):
        return self.wait(depth - 1) if depth else os.read(0, 1)
def generate():
    yield sorted([3], key=Wärter().wait)
state = ctypes.pythonapi.PyThreadState_Get
state.restype = ctypes.c_void_p
print(sys.version_info.minor, state(), id(type(generate.__code__)), flush=True)
next(generate())
"""


def save_pages(pid, numbers, files):
    binary = os.readlink(f"/proc/{pid}/exe")
    (files / "python-binary").symlink_to(binary)
    mappings = [(int(start, 16), int(end, 16), int(offset, 16), permissions, path)
                for start, end, permissions, offset, path in re.findall(
                    r"^(\w+)-(\w+) (r\S+) (\w+) \S+ \S+ *(.*)$",
                    Path(f"/proc/{pid}/maps").read_text(), re.M)]
    code = next(mapping[:3] for mapping in mappings if "x" in mapping[3] and mapping[4] == binary)
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(files / "python.pages", "wb") as out:
        out.write(struct.pack("<7Q", *numbers, *code))
        for start, end, _, permissions, _ in mappings:
            for address in present_pages(pid, start, end) if "w" in permissions else ():
                out.write(struct.pack("<Q", address) + os.pread(memory.fileno(), PAGE, address))


def seeds(files):
    with running("/usr/bin/python3", "-Sc", PROGRAM) as python:
        numbers = [int(word) for word in python.stdout.readline().split()]
        # Until it is in a call whose first argument is its input.
        while (call := Path(f"/proc/{python.pid}/syscall").read_text().split())[1:2] != ["0x0"]:
            assert python.poll() is None, python.stderr.read()
            time.sleep(0.01)
        with stopped(python):
            save_pages(python.pid, [*numbers, int(call[-2], 16)], files)
    return [random.Random(size).randbytes(size) for size in (8, 33, 256, 1025)]
