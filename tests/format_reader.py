"""A reader of recordings that knows only docs/format.md, and takes its tables from the page."""

import ctypes
import re
import struct
from collections import defaultdict
from typing import Any, Iterator

from support import ROOT

Row = dict[str, Any]

PAGE = (ROOT / "docs" / "format.md").read_text()
MAGIC = bytes.fromhex(re.findall(r"`((?:[0-9A-F]{2} ){7}[0-9A-F]{2})`", PAGE)[0])
CHUNK_NAMES = {int(number): name for number, name in re.findall(
    r"^\| (\d+) \| ([a-z ]+) \| .* \|$", PAGE.split("**Properties.**")[0], re.M)}
STOPS = {int(number): name for number, name in re.findall(
    r"\| (\d+) \| `(\w+)` ", PAGE.split("| Stop | Name |", 1)[1])}
SIGNED = "pid", "tid", "parent pid", "CPU"


def columns_of(table: str) -> list[str]:
    listed = re.findall(rf"^\| \d+ \| {table} \| (.*) \|$", PAGE, re.M)[0]
    listed = re.sub(r"then (\d+) counters",
                    lambda found: ", ".join(f"counter {i}" for i in range(int(found[1]))), listed)
    return listed.split(", ")


def xxh32(data: bytes, seed: int) -> int:
    function = ctypes.CDLL("libxxhash.so.0").XXH32
    return int(function(data, ctypes.c_size_t(len(data)), ctypes.c_uint32(seed))) % 2**32


def unpack(stored: bytes, size: int) -> bytes:
    content = ctypes.create_string_buffer(size)
    assert not stored or size == ctypes.CDLL("libzstd.so.1").ZSTD_decompress(
        content, ctypes.c_size_t(size), stored, ctypes.c_size_t(len(stored)))
    return content.raw


def chunks(data: bytes) -> Iterator[tuple[str, bytes]]:
    at = 0
    while at < len(data):
        if data.startswith(MAGIC, at):
            version, size = struct.unpack_from("<II", data, at + len(MAGIC))
            assert version == 1
            at += size
            continue
        kind, _, stored_size, size, checksum = struct.unpack_from("<HHIII", data, at)
        stored = data[at + 16:at + 16 + stored_size]
        assert checksum == xxh32(stored, xxh32(data[at:at + 12], 0))
        yield CHUNK_NAMES[kind], unpack(stored, size)
        at += 16 + stored_size


def varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def decode(data: bytes, coding: str, first_id: int, count: int) -> Iterator[int]:
    at = state = 0
    for row_id in range(first_id, first_id + count):
        value, at = varint(data, at) if data else (0, 0)
        if coding == "Δ":
            value = state = (state + (-(value >> 1) - 1 if value & 1 else value >> 1)) % 2**64
        elif coding == "↑":
            value = value // 2 + (state if value & 1 else 0)
            state = max(state, value)
        elif coding == "←" and data:
            value = row_id - value
        yield value


def read_table(table: str, data: bytes, first_id: int, strings: list[str]) -> list[Row]:
    count, at = varint(data, 0)
    stored: dict[int, bytes] = defaultdict(bytes)
    while at < len(data):
        number, at = varint(data, at)
        size, at = varint(data, at)
        stored[number], at = data[at:at + size], at + size
    columns = columns_of(table)
    assert max(stored, default=0) < len(columns), f"the page lacks a column of {table}"
    rows: list[Row] = [{} for _ in range(count)]
    for number, column in enumerate(columns):
        name = column.strip("*Δ↑← ")
        for row, value in zip(rows, decode(stored[number], column[-1], first_id, count)):
            if name in SIGNED:
                value = ctypes.c_int32(value).value
            row[name] = strings[value] if column.startswith("*") else value
    return rows


def resolve(sample: Row, tables: dict[str, list[Any]]) -> Row:
    frames, stack = [], sample["stack"]
    while stack:
        frame = tables["frames"][tables["stacks"][stack]["frame"]]
        function = tables["functions"][frame["function"]]
        frames.append({**function, "module": tables["modules"][function["module"]],
                       "address": function["start"] + frame["offset"]})
        stack = tables["stacks"][stack]["caller"]
    followers = []
    for event in tables["events"][sample["event"] + 1:]:
        if not event["flags"] & 16:
            break
        followers.append(event["name"])
    return {**sample, **tables["threads"][sample["thread"]], "frames": frames,
            "event": tables["events"][sample["event"]], "stop": STOPS[sample["stop"]],
            "counters": [(name, sample[f"counter {i}"]) for i, name in enumerate(followers)]}


def read(data: bytes) -> dict[str, list[Row]]:
    """The properties, changes, losses and samples of all segments, with their ids resolved."""
    found: dict[str, list[Row]] = defaultdict(list)
    tables: dict[str, list[Any]] = defaultdict(lambda: [defaultdict(int)])
    strings, fields = [""], []
    for name, content in chunks(data):
        if name == "segment":
            tables.clear()
            strings = [""]
        elif name == "strings":
            strings += content.decode(errors="replace").split("\0")[:-1]
        elif name == "fields":
            fields += read_table(name, content, 0, strings)
        elif name == "samples":
            for index, row in enumerate(read_table(name, content, 0, strings)):
                own = [field for field in fields if field["sample"] == index]
                found[name].append({**resolve(row, tables), "fields": own})
            fields = []
        elif name not in ("end", "attachment", "late names"):
            rows = read_table(name, content, len(tables[name]), strings)
            tables[name] += rows
            found[name] += rows
    return found
