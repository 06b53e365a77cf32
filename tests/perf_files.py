"""Writes perf.data by hand, for the forms that no perf at hand produces, and records with perf."""

import struct

import pytest

from support import IS_ROOT, need, run

IP, TID, TIME, READ, CALLCHAIN, PERIOD, IDENTIFIER = 1, 2, 4, 16, 32, 256, 1 << 16
USUAL = IDENTIFIER | IP | TID | TIME | PERIOD | CALLCHAIN
SAMPLE_ID_ALL, COMM_EXEC = 1 << 18, 1 << 24
KERNEL, USER = 1, 2
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
FINISHED_ROUND = struct.pack("<IHH", 68, 0, 8)
EVENT_ID = 7


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = text if isinstance(text, bytes) else text.encode()
    return data + bytes(8 - len(data) % 8)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def attr(kind=1, config=0, period=1000, fields=USUAL, read_format=0,
         flags=SAMPLE_ID_ALL | COMM_EXEC):
    return struct.pack("<II5Q", kind, 112, config, period, fields, read_format,
                       flags).ljust(112, b"\0")


def trailer(time, pid=10, tid=None):
    return struct.pack("<iiQQ", pid, tid or pid, time, EVENT_ID)


def sample(time, *chain, pid=10, tid=None, period=1000, mode=USER, event=EVENT_ID):
    """A chain without a marker of its own is in user space."""
    chain = chain if chain[0] >= 2**64 - 4096 else (CONTEXT_USER, *chain)
    return record(9, words(event, chain[1]) + struct.pack("<ii", pid, tid or pid)
                  + words(time, period, len(chain), *chain), mode)


def mmap(time, path, start, size=0x1000, pid=10, offset=0, mode=USER):
    return record(1, struct.pack("<ii", pid, pid) + words(start, size, offset) + padded(path)
                  + trailer(time, pid), mode)


def comm(time, name, pid=10, tid=None):
    return record(3, struct.pack("<ii", pid, tid or pid) + padded(name) + trailer(time, pid, tid))


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def file_mode(records, attrs=None, features=None):
    """Event N has the id EVENT_ID + N."""
    attrs, features, data = attrs or [attr()], features or {}, b"".join(records)
    ids = words(*range(EVENT_ID, EVENT_ID + len(attrs)))
    entries = b"".join(one + words(104 + 8 * index, 8) for index, one in enumerate(attrs))
    start = 104 + len(ids) + len(entries)
    table, sections = b"", b""
    for _, section in sorted(features.items()):
        table += words(start + len(data) + 16 * len(features) + len(sections), len(section))
        sections += section
    header = b"PERFILE2" + words(104, 128, 104 + len(ids), len(entries), start, len(data), 0, 0)
    bits = sum(1 << feature for feature in features).to_bytes(32, "little")
    return header + bits + ids + entries + data + table + sections


def pipe_mode(records):
    return b"PERFILE2" + words(16) + record(64, attr() + words(EVENT_ID)) + b"".join(records)


def walk(data):
    """The (offset, type, size) of each record in a file's data."""
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        yield at, kind, size
        at += size


def perf_record(output, *arguments):
    need("perf")
    # Newer kernels refuse an ordinary user the kernel's part of a chain, even for a :u event.
    own_part = [] if IS_ROOT else ["--user-callchains"]
    done = run("perf", "record", "--no-buildid-cache", "--no-bpf-event", *own_part, "-o", output,
               *arguments, status=None, text=False)
    if done.returncode and b"perf_event_paranoid" in done.stderr:
        pytest.skip("perf may not record here")
    assert done.returncode == 0, done.stderr
    return done.stdout


def perf_script(path, fields, *options):
    lines = run("perf", "script", "-f", "-i", path, "-F", fields, *options).stdout.splitlines()
    return [line.split() for line in lines if line.strip()]
