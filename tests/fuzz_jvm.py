"""The memory of a real JVM for fuzz/jvm.c, and the first changes to it."""

import os
import random
import re
import struct
import time
from pathlib import Path

from attaching import running, stopped

PAGE = 4096
# javac waits for its arguments below interpreted, compiled and inlined frames.
JAVAC = ["java", "-Xmx8m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xcomp",
         "-XX:+PerfDisableSharedMem", "-XX:CompileCommand=quiet",
         "-XX:CompileCommand=compileonly,java.io.*Reader::read",
         "-m", "jdk.compiler/com.sun.tools.javac.Main"]


def reading_thread_sp(pid, fifo):
    """Of the thread whose system call has the pipe for its first argument; or None."""
    fds = [hex(int(fd.name)) for fd in Path(f"/proc/{pid}/fd").iterdir()
           if os.path.realpath(fd) == str(fifo)]
    calls = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/syscall")]
    return next((int(call[-2], 16) for call in calls if len(call) == 9 and call[1] in fds), None)


def save_pages(pid, sp, files):
    mappings = re.findall(r"^(\w+)-(\w+) r\S+ \S+ \S+ \S+ *(.*)\n(?:.*\n)*?Rss: +(\d+)",
                          Path(f"/proc/{pid}/smaps").read_text(), re.M)
    bias, library = next((start, path) for start, _, path, _ in mappings if "/libjvm.so" in path)
    (files / "libjvm.so").symlink_to(library)
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(files / "jvm.pages", "wb") as out:
        out.write(struct.pack("<QQ", int(bias, 16), sp))
        for start, end, path, resident in mappings:
            if not int(resident) or path.startswith("[v") or path.endswith("/modules"):
                continue
            for address in range(int(start, 16), int(end, 16), PAGE):
                page = os.pread(memory.fileno(), PAGE, address)
                if page != bytes(PAGE):
                    out.write(struct.pack("<Q", address) + page)


def seeds(files):
    fifo = (files / "javac-arguments").resolve()
    os.mkfifo(fifo)
    with running(*JAVAC, f"@{fifo}") as javac, open(fifo, "r+b", 0):
        while not (sp := reading_thread_sp(javac.pid, fifo)):
            assert javac.poll() is None, javac.stderr.read()
            time.sleep(0.05)
        with stopped(javac):
            save_pages(javac.pid, sp, files)
    fifo.unlink()
    return [random.Random(size).randbytes(8 * size) for size in (1, 16, 64, 256)]
